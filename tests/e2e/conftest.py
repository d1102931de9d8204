import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from abreast.sandbox.binaries import find_binaries
from abreast.sandbox.chart import render
from abreast.sandbox.control_plane import ControlPlane
from abreast.sandbox.kubectl import Kubectl
from abreast.sandbox.manifests import shipped
from abreast.sandbox.processes import Processes
from abreast.sandbox.sandbox import Sandbox, admits_members
from tests.e2e.api import Api, Patience, eventually
from tests.e2e.cluster import Cluster
from tests.e2e.replicas import Replica, metric
from tests.e2e.tripwire import Tripwire
from tests.manual import ROOT
from tests.settings import QUICK


def pytest_collection_modifyitems(config, items):
    here = Path(__file__).parent
    if config.getoption("kubeconfig"):
        Patience.seconds, Patience.pause = 400, 0.5
        fit = {"any_cluster", "real_node"}
        unfit = [
            item for item in items if here in item.path.parents and not fit & {m.name for m in item.iter_markers()}
        ]
        config.hook.pytest_deselected(items=unfit)
        items[:] = [item for item in items if item not in unfit]
    if which := config.getoption("sandbox"):
        shared = {item for item in items if {"sandbox", "kubectl"} & {*item.fixturenames}}
        items[:] = [item for item in items if (item in shared) == (which == "shared")]
    # Tests that start a control plane of their own go first, so that only one runs at a time.
    # Those that upset the shared one go last.
    items.sort(key=lambda item: ("kubectl" in item.fixturenames, "no_operator" in item.fixturenames))


@pytest.fixture(scope="session")
def binaries(request):
    return find_binaries(request.config.getoption("kubernetes_version"))


@pytest.fixture
def plane(binaries):
    """An API server with nothing on it."""
    processes = Processes()
    try:
        started = ControlPlane(processes, binaries)
        started.start_api_server()
        yield started
    finally:
        processes.close()


@pytest.fixture(scope="session")
def sandbox(binaries):
    """As deploy/ installs it, but with every adapter. The tests of the commands run deploy/ itself."""
    namespace = (shipped("deploy") / "namespace.yaml").read_text()
    manifests = namespace + render({"adapters": QUICK["adapters"], "adapterCrds": True})
    with Sandbox(binaries, QUICK, manifests, stand_ins=True) as started:
        yield started


@pytest.fixture(scope="session")
def kubectl(request, tmp_path_factory):
    kubeconfig = request.config.getoption("kubeconfig")
    if kubeconfig is None:
        return request.getfixturevalue("sandbox").kubectl
    program = shutil.which("kubectl") or find_binaries() / "kubectl"
    kubectl = Kubectl(Path(program), kubeconfig, tmp_path_factory.mktemp("kubectl"))
    eventually(lambda: admits_members(kubectl))  # a Service reaches a ready pod only after a moment
    return kubectl


@pytest.fixture
def cluster(request, kubectl, way):
    cluster = Cluster(kubectl, direct=way == "direct")
    if request.config.getoption("kubeconfig"):
        yield cluster
        cluster.clean_up()
        cluster.delete("Namespace", cluster.namespace)
        return
    processes = request.getfixturevalue("sandbox").processes
    start = processes.log("operator").stat().st_size
    yield cluster
    cluster.clean_up()
    log = processes.log("operator").read_bytes()[start:].decode()
    print(log)
    processes.check()
    assert "Traceback" not in log
    assert "cannot " not in log.partition("system:serviceaccount:abreast-system")[2], "a right is missing"


class Process:
    """One of the sandbox's processes, which is running again when the test ends."""

    def __init__(self, processes, name, start):
        self._processes, self._name, self.start = processes, name, start

    def kill(self):
        self._processes.stop(self._name)

    def stop(self):
        self._processes.stop(self._name, gently=True)

    @contextlib.contextmanager
    def frozen(self):
        process = self._processes.running[self._name]
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)

    def restore(self):
        if self._name not in self._processes.running:
            self.start()


@pytest.fixture
def operator(sandbox, cluster):
    process = Process(sandbox.processes, "operator", sandbox.start_operator)
    yield process
    process.restore()
    # Gangs that come within one second while nobody leads are of one age, which the next test does not expect.
    eventually(lambda: metric(sandbox.operator_page("metrics") or "", "abreast_cycle_seconds_count"))


@pytest.fixture
def scheduler(sandbox, cluster):
    process = Process(sandbox.processes, "kube-scheduler", sandbox.control_plane.start_scheduler)
    yield process
    process.restore()


@pytest.fixture(scope="module")
def no_operator(sandbox):
    """The sandbox's own operator is away, and its webhook is not missed."""

    def set_failure_policy(value):
        patch = [{"op": "replace", "path": f"/webhooks/{number}/failurePolicy", "value": value} for number in (0, 2)]
        Api(sandbox.kubectl.kubeconfig).patch("MutatingWebhookConfiguration", "abreast", patch)

    sandbox.processes.stop("operator", gently=True)
    set_failure_policy("Ignore")
    eventually(lambda: admits_members(sandbox.kubectl))
    yield
    set_failure_policy("Fail")
    sandbox.start_operator()


@pytest.fixture
def replicas(sandbox, no_operator, kubectl, way, _replica_list, cluster):
    """Starts operators that reach the API server through a proxy each."""
    cluster.gate_in_templates = True

    def start(config=None, **options):
        _replica_list.append(Replica(sandbox, f"replica-{len(_replica_list)}", config, **options))
        return _replica_list[-1]

    yield start
    for replica in _replica_list:
        replica.link.heal()


@pytest.fixture
def _replica_list(request):
    """It comes before the cluster, so that the replicas are still there to sweep up after the test."""
    started, failed_before = [], request.session.testsfailed
    yield started
    logs = [replica.close() for replica in started]
    if request.session.testsfailed > failed_before:
        print(*(log[-20_000:] for log in logs), sep="\n")
    for log in logs:
        if "Traceback" in log:
            pytest.fail(log[log.index("Traceback") :][:5000], pytrace=False)


@pytest.fixture
def tripwire(cluster, tmp_path):
    wires = []

    def arm(*prefixes, **options):
        wires.append(Tripwire(cluster, tmp_path, *prefixes, **options))
        return wires[-1]

    yield arm
    for wire in wires:
        wire.allow()
        cluster.delete("ValidatingWebhookConfiguration", cluster.namespace)
        wire.close()


@pytest.fixture
def environment(sandbox, tmp_path):
    """A user's, with kubectl and the plugin on the path."""
    path = os.pathsep.join([str(Path(sys.executable).parent), str(sandbox.kubectl.program.parent), os.environ["PATH"]])
    inherited = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    return inherited | {
        "PATH": path,
        "HOME": str(tmp_path),
        "KUBECONFIG": str(sandbox.kubectl.kubeconfig),
        "TERM": "xterm",
    }


@pytest.fixture
def shell(cluster, environment, sandbox, tmp_path):
    """Runs commands as a reader of the manual does, beside examples/ and in the test's namespace."""
    config = yaml.safe_load(sandbox.kubectl.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = cluster.namespace
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    options = {"cwd": tmp_path, "env": environment | {"KUBECONFIG": str(tmp_path / "kubeconfig")}, "text": True}

    def run(script):
        done = subprocess.run(["sh", "-ec", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        assert done.returncode == 0, f"{script}\n{done.stdout}"
        return done.stdout

    return run


@pytest.fixture
def abreast(environment):
    def run(*arguments, status=0, stdin=None, warnings=False):
        done = subprocess.run(
            ["kubectl", "abreast", *map(str, arguments)], env=environment, input=stdin, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "\x1b" not in done.stdout
        return done.stdout + (done.stderr if status or warnings else "")

    return run
