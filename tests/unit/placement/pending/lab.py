"""A small cluster that changes at random."""

from random import Random

from tests.builders import GPU, apart, flavor, gang, pod, queue
from tests.unit.placement.pending.leading import QUEUES, add_job, drains, run_as_planned, starts
from tests.unit.world import World

MODELS = ("a", "b")


class Lab:
    """Six nodes in two flavors, and three queues with random terms."""

    def __init__(self, seed, *, with_jobs=False):
        """Jobs can be requeued, and so borrow drained room. Some have a launcher, and their queues may be deleted."""
        self.random, self.world, self._made, self._with_jobs = Random(seed), World(), 0, with_jobs
        random, world = self.random, self.world
        for model in MODELS:
            world.add(flavor(model))
            world.add_nodes(3, gpu=8, labels={"model": model, "zone": model})
        terms = [{}, {}, {"capability": {GPU: 16}}, {"ordering": "StrictFIFO"}]
        terms += [{"flavors": [{"name": "a"}]}, {"perUser": {"maxRunning": 2}}]
        if seed % 2:  # whether a gang of such a queue passes one that drains depends on which others are planned
            world.schedule(drain=False)
            terms += [{"deserved": {GPU: 16}}, {"guarantee": {GPU: 8}}] * 2
        world.add(*(queue(name, **random.choice(terms)) for name in QUEUES))
        for _ in range(8):
            name = self.submit(priority=0)
            if (placement := world.plan()[name]).assigned and not placement.preemption:
                world.start(name)
            else:
                self.remove(name)
            world.wait(1)

    def submit(self, **options):
        random, name = self.random, f"g{self._made:02}"
        self._made += 1
        group = {"queue": random.choice(QUEUES), "flavors": random.choice([[], [], ["a"], ["b"]])}
        group |= {"maxRuntimeSeconds": random.choice([0, 600, 7200])}
        options = {"priority": random.choice([0, 0, 0, 5]), "gpu": random.choice([2, 4, 8])} | options
        options |= {"affinity": apart("zone", {"app": "x"}), "labels": {"app": "x"}} if random.random() < 0.1 else {}
        size = random.randint(1, 3)
        if not self._with_jobs:
            self.world.add(*gang(name, size, group=group, **options))
        elif random.random() < 0.3:
            add_job(
                self.world, name, size, launcher={"cpu": 1, "priority": options["priority"]}, group=group, **options
            )
        else:
            add_job(self.world, name, size, group=group, **options)
        return name

    def remove(self, name):
        for kind, each in list(self.world.objects):
            if kind in ("Pod", "PodGroup", "Job") and each.partition("-")[0] == name:
                self.world.delete(kind, each)

    def change(self):
        random, world = self.random, self.world
        node, gangs = f"n{random.randint(1, 6)}", sorted(name for kind, name in world.objects if kind == "PodGroup")
        match random.choice(["submit"] * 4 + ["remove"] * 3 + ["plain", "cordon", "label", "queue"]):
            case "submit":
                self.submit()
            case "remove" if gangs:
                self.remove(random.choice(gangs))
            case "plain" if ("Pod", node) in world.objects:
                world.delete("Pod", node)
            case "plain":
                world.add(pod(node, cpu=64, nodeName=node))
            case "cordon":
                world.change("Node", node, spec={"unschedulable": random.random() < 0.5})
            case "label":
                world.change(
                    "Node", node, metadata={"labels": {random.choice(["model", "other"]): random.choice(MODELS)}}
                )
            case "queue" if self._with_jobs and random.random() < 0.5:
                if ("Queue", name := random.choice(QUEUES)) in world.objects:
                    world.delete("Queue", name)
                else:
                    world.add(queue(name))
            case "queue" if all(("Queue", name) in world.objects for name in QUEUES):
                world.change("Queue", random.choice(QUEUES), spec={"capability": {GPU: random.choice([8, 48])}})

    def play(self, leader):
        """Plans, and carries out each start and eviction, until all is at rest. Returns the gangs that started."""
        started = []
        for _ in range(100):
            before = drains(leader)
            leader.turn()
            assert not self._passed_in_strict_order(leader)
            for name, victims in (found := starts(leader)).items():
                self._carry_out(leader, name, victims)
                started.append(name)
            found = found or drains(leader) != before  # in the operator, the new holds call for another plan
            if not (found or leader.gang_cache.unfinished or leader.gang_cache.has_retries or leader.changed):
                if not (leader.gang_cache._queue.search_at or leader.gang_cache._queue.check_sizes_at):
                    return started
                self.world.wait(2)
        raise AssertionError("it never comes to rest")

    def _passed_in_strict_order(self, leader):
        states, specs = leader.gang_cache.states, self.world.cache.queue_tree.specs
        gangs = [each.demand(self.world.cache) for each in states.values() if each.assessment.wants_room]
        ordered = {name for name, spec in specs.items() if spec.ordering == "StrictFIFO"}
        strict = [each for each in gangs if each.spec.queue in ordered]
        passed, first_waiting = [], {}
        for each in sorted(strict, key=lambda each: (-each.priority, each.since, each.key)):
            placement = states[each.key].placement
            if placement.assigned and each.spec.queue in first_waiting:
                passed.append((each.key.name, first_waiting[each.spec.queue]))
            elif placement.no_fit and not (placement.assigned or placement.barred):
                first_waiting.setdefault(each.spec.queue, each.key.name)
        return passed

    def _carry_out(self, leader, name, victims):
        for victim in victims or ():
            self.remove(victim.partition("-")[0])
        if victims is None:
            run_as_planned(leader, name)
