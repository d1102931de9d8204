"""Random Jobs evict one another under a parent's limits. Bound pods stay within those, no eviction is in vain, and
nothing spins.
"""

from random import Random

import pytest

from abreast.placement import backlog
from abreast.placement.pending import retries
from tests.builders import GPU, GROUP, flavor
from tests.e2e.cluster import name_of
from tests.settings import examples
from tests.sick import CONSOLIDATING
from tests.timed import slow_to_stop, submit
from tests.unit.control.scheduler.watcher import Watcher
from tests.unit.placement.pending.streams import limited

pytestmark = pytest.mark.both_ways

_TERMS = [{}, {}, {"guarantee": 4}, {"deserved": {GPU: 4}}, {"x": {"deserved": {GPU: 4}}}, {"reclaimable": False}]
_ORDERS = [{}, {}, {"timeSliceSeconds": 30}, {"ordering": "StrictFIFO"}]
_LIMITS = [{}, {"maxRuntimeSeconds": 40}, {"maxRuntimeSeconds": 80, "minRuntimeSeconds": 20}]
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
}


def set_up(cluster, monkeypatch, random):
    if random.random() < 0.2:
        monkeypatch.setattr(retries, "SHORT_BACKLOG", 0)
        monkeypatch.setattr(backlog, "SHORT_BACKLOG", 0)
    settings = {"estimateStarts": False} | random.choice([{}, CONSOLIDATING["scheduling"]])
    autoscaling = {"placeholders": random.random() < 0.3, "drainAfterSeconds": 30}
    cluster.operator.start(config := {"scheduling": settings, "autoscaling": autoscaling})
    for name in "xy":
        cluster.own(flavor(name))
        cluster.add_nodes(random.randint(2, 3), gpu=4, labels={"model": name})
    capability, user = random.choice([8, 12, 16]), random.choice([None, None, 8])
    cluster.own(limited("p", capability=capability, user=user))
    for name in "abc":
        cluster.own(limited(name, "p", **random.choice(_TERMS if name != "c" else [{}]), **random.choice(_ORDERS)))
    return config, Watcher(cluster, monkeypatch, capability, user)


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


def check(cluster, monkeypatch, seed):
    random = Random(seed)
    config, watcher = set_up(cluster, monkeypatch, random)
    classes = [{}, {}, *({"priorityClassName": cluster.priority_class(value)} for value in (1, 2))]
    for name in (f"job{number}" for number in range(14)):
        cluster.api.user = watcher.users[name] = random.choice(["ann", "bob"])
        spec = {"queue": random.choice("abc"), "flavors": random.choice([[], ["x"], ["y"]])}
        spec |= random.choice(_LIMITS) | {"spares": int(random.random() < 0.1)}
        options = random.choice(classes) | slow_to_stop(random.choice([1, 10, 25]))
        size, gpu = random.choice([(1, 1), (1, 2), (1, 4), (1, 4), (2, 4)])
        submit(cluster, name, size, gpu=gpu, group=spec, minimum=random.randint(1, size), **options)
        cluster.wait(random.choice([0, 1, 5, 15]))
        disturb(cluster, random, config, watcher)
    cluster.wait(200)
    watcher.check_end()


@pytest.mark.parametrize("seed", [*range(examples(3)), *_RARE_CASES])
def test_limits_hold_and_nothing_spins(cluster, monkeypatch, seed):
    check(cluster, monkeypatch, seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3, 60))
def test_the_same_with_many_seeds(cluster, monkeypatch, seed):
    check(cluster, monkeypatch, seed)
