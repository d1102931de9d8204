PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
READY := .venv/ready
WORKERS ?= auto
QUICK ?= --quick
# A seeded test repeats only if sets keep their order. HASH_SEED=random tries other orders.
HASH_SEED ?= 1
IMAGE := abreast:0.1.0
VERSIONS := 1.30.3 1.32.3
KIND_VERSION := v1.37.0
KIND_CLUSTER := abreast-e2e
KIND_CONFIG := build/kind.kubeconfig

.PHONY: help demo sandbox test in-shared-sandbox beside-it check lint docs unit browser e2e test-long test-versions chaos chaos-long bench picture differential e2e-node e2e-kind dist generate constraints

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 16

# An editable install is not compiled, and where Python may write no bytecode every start would pay for that.
$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed; try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	$(BIN)/python -m compileall -q operator
	@touch $@

$(READY): $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: $(INSTALLED) ## Watch two Jobs deadlock without Abreast and take turns with it
	@$(BIN)/abreast demo

sandbox: $(INSTALLED) ## Run a local cluster with Abreast in it. LAB=1 fills it with a sample lab
	@$(BIN)/abreast sandbox $(if $(LAB),--lab)

test: $(READY) browser ## Run every check
	@$(MAKE) --no-print-directory --jobs=2 in-shared-sandbox beside-it

in-shared-sandbox:
	$(BIN)/pytest -q tests/e2e --sandbox=shared --durations=10

# Those tests often wait, and the rest can use that time.
beside-it:
	@nice $(MAKE) --no-print-directory --jobs=1 --keep-going check e2e WORKERS=0 QUICK= E2E=--sandbox=own

check: lint docs unit ## Run the linters, build the manual, and run the tests that need no cluster

lint: $(READY) ## Run ruff, mypy, import-linter, hadolint and actionlint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/hadolint Dockerfile
	$(BIN)/python -m tools.actionlint

docs: $(READY) ## Build the manual as a site, in build/site
	$(BIN)/mkdocs build --strict

browser: $(READY)
	@$(BIN)/python -m tools.browser

unit: $(READY) ## Run the tests that need no cluster. QUICK= adds the heavy ones, and tries every random example
	PYTHONHASHSEED=$(HASH_SEED) $(BIN)/pytest -q tests/unit $(QUICK) --numprocesses=$(WORKERS) --dist=worksteal

e2e: $(READY) browser ## Run the end-to-end tests in a sandbox
	$(BIN)/pytest -q tests/e2e $(E2E)

test-long: $(READY) browser ## Run the slow tests that `make test` leaves out
	PYTHONHASHSEED=$(HASH_SEED) $(BIN)/pytest -q -m long

test-versions: $(READY) browser ## Run the end-to-end tests on Kubernetes 1.30 and 1.32
	for version in $(VERSIONS); do $(BIN)/pytest -q tests/e2e -k 'not pip_install' --kubernetes-version=$$version || exit; done

chaos: $(READY) ## Run 1,000 gangs through 200 faults, both ways out, and break the operator on purpose
	$(BIN)/pytest -q -s tests/e2e/test_chaos.py -m chaos --show-capture=no

chaos-long: $(READY) ## Run 10,000 gangs through 1,000 faults on 200 nodes, in ten parts. PART=03 runs one
	$(BIN)/pytest -q -s tests/e2e/test_chaos.py -m long_chaos -k part$(PART) --show-capture=no

bench: $(READY) ## Compare with kube-scheduler on 5,000 nodes, and with Kueue if given KUEUE=PROGRAM KUEUE_CRDS=FOLDER
	$(BIN)/python -m benchmarks --plot docs/bench.png $(if $(KUEUE),--kueue $(KUEUE) --kueue-crds $(KUEUE_CRDS))

picture: $(READY) browser ## Draw the picture of the web page from a sandbox
	$(BIN)/python -m tools.picture

differential: $(READY) ## Compare the planner with kube-scheduler on 5,000 random cases
	$(BIN)/pytest -q -s tests/e2e/test_differential.py -m ''

e2e-node: $(READY) ## Build the image, and test it on a real node in a virtual machine. Needs root and Debian's packages
	$(BIN)/python -m tools.node $(BIN)/pytest -v tests/e2e -m 'any_cluster or real_node' --kubeconfig=build/node/kubeconfig --timeout=1200

e2e-kind: $(READY) ## Build the image, deploy it to a new kind cluster and test it there
	docker build --tag $(IMAGE) .
	mkdir -p build
	kind create cluster --image kindest/node:$(KIND_VERSION) --name $(KIND_CLUSTER) --kubeconfig $(KIND_CONFIG) --wait 3m
	trap 'kind delete cluster --name $(KIND_CLUSTER) --kubeconfig $(KIND_CONFIG)' EXIT; \
	kind load docker-image $(IMAGE) --name $(KIND_CLUSTER) && \
	kubectl --kubeconfig $(KIND_CONFIG) apply -k deploy && \
	kubectl --kubeconfig $(KIND_CONFIG) -n abreast-system rollout status deployment/abreast --timeout 3m && \
	$(BIN)/pytest -q tests/e2e --kubeconfig=$(KIND_CONFIG)

dist: $(INSTALLED) ## Write the chart's archive and install.yaml into dist/, for IMAGE=REPOSITORY:TAG
	$(BIN)/python -m tools.dist $(IMAGE) dist

generate: $(READY) ## Write crds/ and the reference from the models, and deploy/ from the chart
	$(BIN)/python -m tools.generate

constraints: ## Pin the newest versions of all dependencies
	rm -rf build/pins
	$(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet --editable '.[dev]'
	build/pins/bin/pip freeze --exclude-editable > constraints.txt
