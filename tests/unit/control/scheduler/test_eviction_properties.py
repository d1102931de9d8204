"""Random Jobs evict one another under a parent's limits. Bound pods stay within those, no eviction is in vain, and
nothing spins.
"""

import asyncio
from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest

from abreast import clock
from abreast.control.scheduler import cycle
from abreast.control.scheduler.gangs import GangCache
from tests.builders import GPU, GROUP, flavor
from tests.settings import examples
from tests.sick import CONSOLIDATING
from tests.timed import slow_to_stop, submit
from tests.unit.placement.pending.streams import limited

pytestmark = pytest.mark.both_ways

_MOST_WRITES_A_SECOND = 250
_MOST_PLANS_A_SECOND = 500
_TERMS = [{}, {}, {"guarantee": 4}, {"deserved": {GPU: 4}}, {"x": {"deserved": {GPU: 4}}}, {"reclaimable": False}]


class Watcher:
    """Checks each binding and each status write as the API server takes it."""

    def __init__(self, cluster, capability, user):
        self._cluster, self._limits, self._writes = cluster, {"p": capability, "ann": user, "bob": user}, Counter()
        self.users, self.faults, self._evicting, self._plans = {}, [], set(), Counter()
        cluster.api.watchers["pods"].append(self._on_pod)
        cluster.api.watchers["podgroups.abreast.dev"].append(self._on_gang)
        cluster.api.watchers["queues.abreast.dev"].append(self._on_queue)

    def _on_pod(self, event):
        used = Counter()
        for pod in self._cluster.api.objects["pods"].values() if event["object"]["spec"].get("nodeName") else ():
            name = pod["metadata"].get("labels", {}).get(GROUP)
            if name in self.users and pod["spec"].get("nodeName") and pod["status"]["phase"] in ("Pending", "Running"):
                gpus = int(pod["spec"]["containers"][0]["resources"]["limits"][GPU])
                used.update({"p": gpus, self.users[name]: gpus})
        self.faults += [f"{who} uses {n}" for who, n in used.items() if n > (self._limits[who] or n)]

    def on_plan(self):
        self._plans[second := int(clock.monotonic())] += 1
        if self._plans[second] == _MOST_PLANS_A_SECOND:
            self.faults.append("its plans do not come to rest")
            self._cluster.operator.task.cancel()

    def _on_queue(self, event):
        if (shown := int(event["object"].get("status", {}).get("allocated", {}).get(GPU, 0))) > self._limits["p"]:
            self.faults.append(f"a queue's status shows {shown}")

    def _on_gang(self, event):
        name, status = event["object"]["metadata"]["name"], event["object"].get("status", {})
        if name in self._evicting and not status.get("reservation"):
            self.faults.append(f"{name} lost the room for which it evicted: {status.get('message')}")
        if status.get("phase") == "Running" or not status.get("reservation"):
            self._evicting.discard(name)
        elif status.get("preemption", {}).get("victims"):
            self._evicting.add(name)
        self._writes[second := int(clock.monotonic())] += 1
        if self._writes[second] == _MOST_WRITES_A_SECOND:
            self.faults.append(f"it does not come to rest: {event['object'].get('status', {}).get('message')}")
            self._cluster.operator.task.cancel()  # virtual time would stand still


def set_up(cluster, random):
    settings = {"estimateStarts": False} | random.choice([{}, CONSOLIDATING["scheduling"]])
    autoscaling = {"placeholders": random.random() < 0.3, "drainAfterSeconds": 30}
    cluster.operator.start(config := {"scheduling": settings, "autoscaling": autoscaling})
    for name in "xy":
        cluster.own(flavor(name))
        cluster.add_nodes(random.randint(2, 3), gpu=4, labels={"model": name})
    capability, user = random.choice([8, 12, 16]), random.choice([None, None, 8])
    cluster.own(limited("p", capability=capability, user=user))
    for name in "abc":
        cluster.own(limited(name, "p", **random.choice(_TERMS if name != "c" else [{}])))
    return config, Watcher(cluster, capability, user)


def check(cluster, monkeypatch, seed):
    random = Random(seed)
    config, watcher = set_up(cluster, random)
    # A turn takes time, as on a real clock, so that the writes that are under way can end a loop of plans.
    monkeypatch.setattr(cycle, "asyncio", SimpleNamespace(sleep=lambda seconds: asyncio.sleep(max(seconds, 0.001))))
    plan = GangCache.plan
    monkeypatch.setattr(GangCache, "plan", lambda *args, **options: watcher.on_plan() or plan(*args, **options))
    classes = [{}, {}, *({"priorityClassName": cluster.priority_class(value)} for value in (1, 2))]
    for name in (f"job{number}" for number in range(14)):
        cluster.api.user = watcher.users[name] = random.choice(["ann", "bob"])
        spec = {"queue": random.choice("abc"), "flavors": random.choice([[], ["x"], ["y"]])}
        spec |= random.choice([{}, {"maxRuntimeSeconds": 40}, {"maxRuntimeSeconds": 80, "minRuntimeSeconds": 20}])
        options = random.choice(classes) | slow_to_stop(random.choice([1, 10, 25]))
        size, gpu = random.choice([(1, 1), (1, 2), (1, 4), (1, 4), (2, 4)])
        submit(cluster, name, size, gpu=gpu, group=spec, minimum=random.randint(1, size), **options)
        cluster.wait(random.choice([0, 1, 5, 15]))
        if random.random() < 0.1:
            cluster.operator.start(config)
    cluster.wait(200)
    assert not watcher.faults


@pytest.mark.parametrize("seed", range(examples(3)))
def test_limits_hold_and_nothing_spins(cluster, monkeypatch, seed):
    check(cluster, monkeypatch, seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3, 60))
def test_the_same_with_many_seeds(cluster, monkeypatch, seed):
    check(cluster, monkeypatch, seed)
