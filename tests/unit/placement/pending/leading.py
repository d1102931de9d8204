"""What the tests of the backlog ask of a `Leader`."""

from abreast.gang.status import PlanResult, build_status
from tests.builders import job_gang, pod
from tests.unit.world import victims_of

QUEUES = ("red", "green", "blue")


def come_to_rest(leader):
    for _ in range(60):
        leader.turn()
        if not (leader.gang_cache.unfinished or leader.gang_cache.has_retries):
            break
    leader.settle()
    assert not leader.gang_cache.unfinished


def add_job(world, name, size, *, launcher=None, group=None, **options):
    """A PodGroup, its Job and the Job's pods. `launcher` has the options of one more pod."""
    pods = [pod(f"{name}-{rank}", name, **options) for rank in range(size)]
    pods += [pod(f"{name}-launcher", name, **launcher)] if launcher else []
    world.add(*job_gang(name, len(pods), group=group, **options))
    world.add(*pods, owner=name)


def run_as_planned(leader, name):
    world, placement = leader.world, leader.placement(name)
    if lenders := {world.cache.groups.records[key].uid: key for key in placement.lenders}:
        result = PlanResult(placement.assigned, lenders=lenders)
        world.write_status(name, build_status(world.assess(name), result, world.now))
    for member, node in world.nodes_of(placement).items():
        world.release(member, node)
    world.write_status(name, build_status(world.assess(name), PlanResult(), world.now))


def starts(leader):
    states = leader.gang_cache.states.items()
    return {key.name: victims_of(each.placement) for key, each in states if each.placement.assigned}


def drains(leader):
    return {key: each.placement.draining for key, each in leader.gang_cache.states.items() if each.placement.draining}
