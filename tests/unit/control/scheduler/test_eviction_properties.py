"""Random Jobs evict one another under a parent's limits. Bound pods stay within those, no eviction is in vain, and
nothing spins.
"""

from random import Random

import pytest

from tests.builders import GROUP
from tests.e2e.cluster import name_of
from tests.settings import examples
from tests.unit.control.scheduler.random_jobs import set_up, submit_jobs

pytestmark = pytest.mark.both_ways

_RARE_CASES = {
    7: "a reservation changes under a plan's spares",
    203: "a gang moves while a preemptor waits",
    1004: "a victim's stop finds no pod",
    1033: "a gang loses a member while an earlier one still terminates on a node that it has given up",
    1036: "a preemptor chooses a surplus member of a gang that backfills",
    1058: "a gang loses its reservation while another is being released",
    1085: "a preemptor is planned before its victim's stop is recorded",
    1312: "a member starts beside the terminating pod that it replaces",
    1313: "a preemptor is planned while another records its victims",
    1624: "a preemptor counts on the victims of an earlier one that is being written",
    1729: "a gang's victims are of its own queue and another, in which a gang backfills",
    1815: "a gang with a spare has a surplus member at the capability",
}


def disturb(cluster, random, config, watcher):
    """At times restarts the operator, adds a node, deletes a member or lets a gang end."""
    running = [each for each in cluster.list("Pod") if each["status"]["phase"] == "Running"]
    draw, member = random.random(), random.choice(sorted(running, key=name_of) or [None])
    if draw < 0.1:
        cluster.operator.start(config)
    elif draw < 0.15:
        cluster.add_nodes(1, gpu=4, labels={"model": random.choice("xy")})
    elif draw < 0.4 and member and (name := member["metadata"].get("labels", {}).get(GROUP)):
        watcher.excuse(name)
        if draw < 0.28:
            cluster.delete("Pod", name_of(member))
        for each in running if draw >= 0.28 else ():
            if each["metadata"].get("labels", {}).get(GROUP) == name:
                cluster.end_pod(name_of(each))


def check(cluster, monkeypatch, seed, extras=None):
    random = Random(seed)
    config, watcher = set_up(cluster, monkeypatch, random)
    for _ in submit_jobs(cluster, random, watcher, extras):
        disturb(cluster, random, config, watcher)
    cluster.wait(200)
    watcher.check_end()


@pytest.mark.parametrize("seed", [*range(examples(3)), *_RARE_CASES])
def test_limits_hold_and_nothing_spins(cluster, monkeypatch, seed):
    check(cluster, monkeypatch, seed)


@pytest.mark.parametrize(
    ("seed", "seed_of_extras"),
    [
        (0, 0),
        pytest.param(2039, 5, id="an earmark turns up once its victims have gone"),
        pytest.param(2162, 2162, id="a gang moves another of its user's at that user's limit"),
        pytest.param(3013, 3013, id="a gang finds a new spare while its surplus member is being released"),
    ],
)
def test_the_same_with_many_spares_and_surplus_members(cluster, monkeypatch, seed, seed_of_extras):
    check(cluster, monkeypatch, seed, Random(seed_of_extras))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3, 60))
def test_the_same_with_many_seeds(cluster, monkeypatch, seed):
    check(cluster, monkeypatch, seed)
