"""What the tests of the backlog ask of a `Leader`."""

from tests.unit.world import victims_of

QUEUES = ("red", "green", "blue")


def come_to_rest(leader):
    for _ in range(60):
        leader.turn()
        if not (leader.gang_cache.unfinished or leader.gang_cache.has_retries):
            break
    leader.settle()
    assert not leader.gang_cache.unfinished


def starts(leader):
    states = leader.gang_cache.states.items()
    return {key.name: victims_of(each.placement) for key, each in states if each.placement.assigned}


def drains(leader):
    return {key: each.placement.draining for key, each in leader.gang_cache.states.items() if each.placement.draining}
