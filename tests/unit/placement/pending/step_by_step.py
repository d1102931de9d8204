"""A cluster in which each gang that can start does so before the next is submitted. Each node has 4 GPUs."""

from abreast.gang.status import PlanResult, build_status
from tests.builders import gang
from tests.unit.placement.pending.leading import add_job, come_to_rest, run_as_planned, starts
from tests.unit.placement.pending.streams import limited
from tests.unit.world import Leader

ON_X = {"nodeSelector": {"model": "x"}}
ON_Y = {"nodeSelector": {"model": "y"}}


class Steps:
    def __init__(self, world, nodes, *queues):
        for name in nodes:
            world.add_nodes(1, gpu=4, labels={"model": name})
        world.add(*queues)
        self.world, self.leader, self.running = world, Leader(world), {}

    def submit(self, name, queue, size=1, *, gpu=4, is_job=False, group=None, **options):
        world, options = self.world, options | {"gpu": gpu, "group": {"queue": queue} | (group or {})}
        add_job(world, name, size, **options) if is_job else world.add(*gang(name, size, **options))
        world.write_status(name, build_status(world.assess(name), PlanResult(), world.now))
        world.wait(1)
        self.start_all()
        return self.running.get(name) or self.leader.placement(name)

    def end(self, name):
        for rank in range(len(self.running.pop(name).assigned)):
            self.world.delete("Pod", f"{name}-{rank}")
        self.world.delete("PodGroup", name)
        self.start_all()

    def start_all(self):
        come_to_rest(self.leader)
        for name in [name for name, victims in starts(self.leader).items() if victims is None]:
            self.running[name] = self.leader.placement(name)
            run_as_planned(self.leader, name)
        come_to_rest(self.leader)


def family(world, capability=16):
    return Steps(world, "xxxxxx", limited("p", capability=capability), limited("a", "p"), limited("b", "p"))
