"""The manual's commands and manifests, on the nodes that `abreast sandbox` makes."""

import re
from datetime import datetime, timedelta
from functools import partial

import pytest
import yaml

from abreast.sandbox.manifests import NodePool, node_pools
from tests.builders import gang
from tests.e2e.api import eventually
from tests.manual import PAGES, code_block, code_blocks

POOLS = {"teams.md": [NodePool("H100", 4, 8), NodePool("A100", 2, 8)], "kubectl.md": [NodePool("H100", 4, 8)]}
# Dates, lengths of time and fractions differ from run to run. An estimate is a guess once other tests have run gangs.
VARYING = re.compile(r"\w+ \d{4}-\d\d-\d\d \S+ \S+|\b(\d+[dhms])+\b|\b\d+\.\d+\b|~")


@pytest.mark.parametrize("page", [each for each in PAGES if code_blocks(each, "console")], ids=lambda page: page.name)
def test_its_commands_print_what_it_shows(cluster, shell, page):
    """A command is repeated until it succeeds and prints each line that the page shows."""

    def squeezed(text):
        return [VARYING.sub("", line).split() for line in text.replace(cluster.namespace, "default").splitlines()]

    for node in node_pools(POOLS.get(page.name, [NodePool("", 4, 8)])):
        cluster.own(node)
    steps = "\n".join(["", *code_blocks(page, "console")]).replace("-n default", f"-n {cluster.namespace}")

    def prints(command, shown):
        printed = shell(command)
        missing = [line for line in squeezed(shown) if line not in ([], ["..."], *squeezed(printed))]
        assert not missing, f"{command}\n{printed}"
        return True

    try:
        for command, _, shown in (step.strip().partition("\n") for step in steps.split("\n$ ")[1:]):
            eventually(partial(prints, command, shown))
    finally:
        for kind in ("NodeReservation", "Queue", "Flavor"):
            cluster.delete(kind)


def manifests_in(page):
    return "---\n".join(block for block in code_blocks(page, "yaml") if block.startswith("apiVersion"))


@pytest.mark.parametrize("page", list(filter(manifests_in, PAGES)), ids=lambda page: page.name)
def test_the_api_server_accepts_its_manifests(cluster, page):
    assert "server dry run" in cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=manifests_in(page))


def test_the_job_that_stands_for_a_batch_script_runs_with_its_time_limit(cluster):
    cluster.add_nodes(2, gpu=8)
    cluster.kubectl("apply", "-f", "-", stdin=code_block("slurm", "yaml"))
    train = cluster.gang("job-train")
    train.wait_until("Running")
    assert (len(set(train.nodes)), minutes_allowed(train)) == (2, 240)


def test_the_queue_with_a_default_time_limit_gives_it_to_a_gang(cluster):
    cluster.add_nodes(1, gpu=8)
    cluster.own(yaml.safe_load(code_block("time", "yaml")))
    a = cluster.submit(gang("a", 1, gpu=8, group={"queue": "research"}))
    a.wait_until("Running")
    assert minutes_allowed(a) == 240


def minutes_allowed(running):
    status = running.status
    limit = datetime.fromisoformat(status["endsBy"]) - datetime.fromisoformat(status["attempt"]["runningSince"])
    return round(limit / timedelta(minutes=1))
