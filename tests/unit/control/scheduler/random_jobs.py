"""A random cluster with three queues under a parent `p`, and random Jobs that evict one another there."""

from abreast.placement import backlog
from abreast.placement.pending import retries
from tests.builders import GPU, flavor
from tests.sick import CONSOLIDATING
from tests.timed import slow_to_stop, submit
from tests.unit.control.scheduler.watcher import GPUS_A_NODE, Watcher
from tests.unit.placement.pending.streams import limited

_TERMS = [{}, {}, {"guarantee": 4}, {"deserved": {GPU: 4}}, {"x": {"deserved": {GPU: 4}}}, {"reclaimable": False}]
_ORDERS = [{}, {}, {"timeSliceSeconds": 30}, {"ordering": "StrictFIFO"}]
_LIMITS = [{}, {"maxRuntimeSeconds": 40}, {"maxRuntimeSeconds": 80, "minRuntimeSeconds": 20}]


def set_up(cluster, monkeypatch, random):
    if random.random() < 0.2:
        monkeypatch.setattr(retries, "SHORT_BACKLOG", 0)
        monkeypatch.setattr(backlog, "SHORT_BACKLOG", 0)
    settings = {"estimateStarts": False} | random.choice([{}, CONSOLIDATING["scheduling"]])
    autoscaling = {"placeholders": random.random() < 0.3, "drainAfterSeconds": 30}
    cluster.operator.start(config := {"scheduling": settings, "autoscaling": autoscaling})
    for name in "xy":
        cluster.own(flavor(name))
        cluster.add_nodes(random.randint(2, 3), gpu=GPUS_A_NODE, labels={"model": name})
    capability, user = random.choice([8, 12, 16]), random.choice([None, None, 8])
    cluster.own(limited("p", capability=capability, user=user))
    for name in "abc":
        cluster.own(limited(name, "p", **random.choice(_TERMS if name != "c" else [{}]), **random.choice(_ORDERS)))
    return config, Watcher(cluster, monkeypatch, capability, user)


def submit_jobs(cluster, random, watcher, extras=None):
    """Yields each gang a moment after it was submitted. `extras` draws many more spares and surplus members."""
    classes = [{}, {}, *({"priorityClassName": cluster.priority_class(value)} for value in (1, 2))]
    for name in (f"job{number}" for number in range(14)):
        cluster.api.user = watcher.users[name] = random.choice(["ann", "bob"])
        spec = {"queue": random.choice("abc"), "flavors": random.choice([[], ["x"], ["y"]])}
        spec |= random.choice(_LIMITS) | {"spares": int(random.random() < 0.1)}
        options = random.choice(classes) | slow_to_stop(random.choice([1, 10, 25]))
        size, gpu = random.choice([(1, 1), (1, 2), (1, 4), (1, 4), (2, 4)])
        minimum = random.randint(1, size)
        if extras:
            spec["spares"] = int(extras.random() < 0.4)
            size += gpu < 4 or extras.random() < 0.3
        gang = submit(cluster, name, size, gpu=gpu, group=spec, minimum=minimum, **options)
        cluster.wait(random.choice([0, 1, 5, 15]))
        yield gang
