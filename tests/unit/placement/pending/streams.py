"""A cluster through which small gangs stream, so that it never has room by chance. Each node has 4 GPUs."""

from itertools import count
from random import Random

from abreast.gang.status import PlanResult, build_status
from tests.builders import GPU, flavor, pod, pod_group, queue, replicated, template
from tests.unit.placement.pending.leading import come_to_rest, run_as_planned, starts
from tests.unit.world import Leader, World


def limited(name, parent=None, *, x=None, y=None, user=None, **terms):
    """A Queue. Its amounts are GPUs: `x` and `y` have those for a flavor, and `user` is each user's capability."""

    def spelled(fields):
        return {key: {GPU: value} if key in ("capability", "guarantee") else value for key, value in fields.items()}

    spec = spelled(terms) | {"patienceSeconds": 1800} | ({"parent": parent} if parent else {})
    if x or y:
        spec["flavors"] = [{"name": "x"} | spelled(x or {}), {"name": "y"} | spelled(y or {})]
    return queue(name, **spec, **({"perUser": {"capability": {GPU: user}}} if user else {}))


def job(queue, size=1, gpu=1, **options):
    """The options are `flavors`, `user`, `surplus` and `is_service`."""
    return {"queue": queue, "size": size, "gpu": gpu} | options


class Streams:
    def __init__(self, nodes, queues):
        """`nodes` has a letter for each, which is its flavor."""
        self.world = world = World()
        world.cache.adapters.knows_users = True
        for name in nodes:
            world.add_nodes(1, gpu=4, labels={"model": name})
        world.add(flavor("x"), flavor("y"), *queues)
        self.leader, self.jobs, self.nodes_of = Leader(world), {}, {}

    def submit(self, name, job):
        world, notes = self.world, {"abreast.dev/user": job.get("user", "ann")}
        options = {"gpu": job["gpu"], "annotations": notes, "preemptionPolicy": "Never"}
        group = pod_group(name, job["size"], queue=job["queue"], flavors=list(job.get("flavors", "")))
        group["metadata"]["annotations"], owner = notes, None
        if job.get("is_service"):
            world.add(replicated("StatefulSet", name, job["size"], template(name, **options)))
            owner, options["restartPolicy"] = f"StatefulSet/{name}", "Always"
        world.add(group)
        world.add(*(pod(each, name, **options) for each in self._pods(name, job)), owner=owner)
        world.write_status(name, build_status(world.assess(name), PlanResult(), world.now))
        world.wait(1)
        self.jobs[name] = job

    def start_all(self):
        come_to_rest(self.leader)
        while names := starts(self.leader):
            for name in names:
                self.nodes_of.setdefault(name, []).extend(self.leader.placement(name).assigned.values())
                run_as_planned(self.leader, name)
            come_to_rest(self.leader)

    def run(self, **jobs):
        for name, each in jobs.items():
            self.submit(name, each)
            self.start_all()
        return self

    def reason(self, name):
        return "Running" if name in self.nodes_of else self.leader.placement(name).no_fit.reason

    def starved(self, streams, *, endings=120, check=lambda: None, **large):
        """The large gangs that still wait after so many others have ended, about in the order of their starts."""
        random, numbers = Random(1), count()

        def feed():
            for stream, each in enumerate(streams):
                while sum(name.startswith(f"s{stream}-") for name in self.jobs.keys() - self.nodes_of.keys()) < 3:
                    self.submit(f"s{stream}-{next(numbers)}", each)
            self.start_all()
            check()

        for _ in range(7):
            feed()
        self.run(**large)
        waiting = set(large)
        for _ in range(endings):
            feed()
            if not (waiting := {each for each in waiting if self.reason(each) not in ("Running", "NeverFits")}):
                break
            if oldest := [name for name in self.nodes_of if not self.jobs[name].get("is_service")][:3]:
                self.end(random.choice(oldest))
            self.world.wait(600)
        return {name: self.leader.placement(name).no_fit.message for name in waiting}

    def end(self, name):
        for each in self._pods(name, self.jobs.pop(name)):
            self.world.delete("Pod", each)
        self.world.delete("PodGroup", name)
        del self.nodes_of[name]

    @staticmethod
    def _pods(name, job):
        return [f"{name}-{rank}" for rank in range(job["size"] + job.get("surplus", 0))]
