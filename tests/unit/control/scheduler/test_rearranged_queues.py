"""Queues and flavors go and change while random Jobs drain, earmark and evict. Nothing fails or spins, and every gang
runs once they are back.
"""

from functools import partial
from random import Random

import pytest

from tests.builders import GPU
from tests.settings import examples
from tests.unit.control.scheduler.random_jobs import set_up, submit_jobs

pytestmark = pytest.mark.both_ways

_EDITS = [
    *({"parent": parent} for parent in ("missing", None, *"abc")),
    {"state": "Closed"},
    {"capability": None},
    {"capability": {GPU: 0}},
    {"perUser": None},
    {"ordering": "StrictFIFO"},
    {"flavors": [{"name": "y"}]},
]


def rearrange(cluster, random, gangs):
    """Returns a function that undoes the change."""
    draw, name = random.random(), random.choice("abcp")
    if draw < 0.15:
        gang = random.choice(gangs)
        gang.edit(queue=random.choice(["missing", *"abcp"]))
        return partial(gang.edit, queue=random.choice("abc"))
    kind, name = ("Flavor", random.choice("xy")) if draw < 0.3 else ("Queue", name)
    spec = cluster.get(kind, name)["spec"]
    if draw < 0.6:
        cluster.delete(kind, name)
        return partial(cluster.create, {"kind": kind, "metadata": {"name": name}, "spec": spec})
    cluster.patch(kind, name, {"spec": (edit := random.choice(_EDITS))})
    return partial(cluster.patch, kind, name, {"spec": {field: spec.get(field) for field in edit}})


def check(cluster, monkeypatch, seed):
    random, gangs, undo = Random(seed), [], lambda: None
    config, watcher = set_up(cluster, monkeypatch, random)
    for gang in submit_jobs(cluster, random, watcher):
        gangs.append(gang)
        undo()
        undo = rearrange(cluster, random, gangs) if random.random() < 0.6 else lambda: None
        if random.random() < 0.1:
            cluster.operator.start(config)
        cluster.wait(random.choice([0, 1]))
    undo()
    for _ in range(2 * len(gangs)):
        for gang in gangs:
            if gang.status.get("phase") == "Running":
                gang.finish()
        cluster.wait(30)
    assert watcher.spins == []
    waiting = [gang for gang in gangs if gang.status["phase"] in ("Pending", "Waiting")]
    assert [gang.status["message"] for gang in waiting if gang.condition("Scheduled")["reason"] != "NeverFits"] == []


@pytest.mark.parametrize("seed", range(examples(3)))
def test_every_gang_that_can_fit_runs_in_the_end(cluster, monkeypatch, seed):
    check(cluster, monkeypatch, seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3, 60))
def test_the_same_with_many_seeds(cluster, monkeypatch, seed):
    check(cluster, monkeypatch, seed)
