"""The manual's commands and manifests, on the nodes that `abreast sandbox` makes."""

import re
import subprocess
from functools import partial

import pytest
import yaml

from abreast.sandbox.manifests import NodePool, node_pools
from tests.e2e.api import eventually
from tests.manual import PAGES, ROOT, code_blocks

POOLS = {"teams.md": [NodePool("H100", 4, 8), NodePool("A100", 2, 8)]}
# Dates, lengths of time and fractions differ from run to run. An estimate is a guess once other tests have run gangs.
VARYING = re.compile(r"\w+ \d{4}-\d\d-\d\d \S+ \S+|\b(\d+[dhms])+\b|\b\d+\.\d+\b|~")


@pytest.mark.parametrize("page", [each for each in PAGES if code_blocks(each, "console")], ids=lambda page: page.name)
def test_its_commands_print_what_it_shows(cluster, environment, sandbox, tmp_path, page):
    """A command with output is repeated until it prints each line that the page shows."""

    def squeezed(text):
        return [VARYING.sub("", line).split() for line in text.replace(cluster.namespace, "default").splitlines()]

    for node in node_pools(POOLS.get(page.name, [NodePool("", 4, 8)])):
        cluster.own(node)
    config = yaml.safe_load(sandbox.kubectl.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = cluster.namespace
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    options = {"cwd": tmp_path, "env": environment | {"KUBECONFIG": str(tmp_path / "kubeconfig")}, "text": True}
    steps = "\n".join(["", *code_blocks(page, "console")]).replace("-n default", f"-n {cluster.namespace}")

    def prints(command, shown):
        done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        assert done.returncode == 0, f"{command}\n{done.stdout}"
        missing = [line for line in squeezed(shown) if line not in ([], ["..."], *squeezed(done.stdout))]
        assert not missing, f"{command}\n{done.stdout}"
        return True

    try:
        for command, _, shown in (step.strip().partition("\n") for step in steps.split("\n$ ")[1:]):
            eventually(partial(prints, command, shown), seconds=45 if shown else 0)
    finally:
        for kind in ("NodeReservation", "Queue", "Flavor"):
            cluster.delete(kind)


def manifests_in(page):
    return "---\n".join(block for block in code_blocks(page, "yaml") if block.startswith("apiVersion"))


@pytest.mark.parametrize("page", list(filter(manifests_in, PAGES)), ids=lambda page: page.name)
def test_the_api_server_accepts_its_manifests(cluster, page):
    assert "server dry run" in cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=manifests_in(page))
