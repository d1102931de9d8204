"""The choice of a gang's next write is a function of the cache and the gang's state."""

import copy

from abreast.api.objects import Key
from abreast.control.release.actions import AskCanary, Hold, LiftHolds, Release, Touch, WriteStatus
from abreast.control.release.next_action import next_action
from abreast.control.release.view import CanaryProgress, View
from tests.builders import gang
from tests.unit.world import Leader


def test_the_steps_of_a_start_come_in_their_order_and_choosing_one_changes_nothing(world):
    world.add_nodes(1)
    world.add(*gang("a", 1))
    leader = Leader(world)

    def choose(passed=0):
        leader.turn()
        state, view = leader.gang_cache.states[Key("test", "a")], View(world.cache, CanaryProgress(passed=passed))
        before = copy.copy(state)
        decision = next_action(state, view, world.now)
        assert (state, next_action(state, view, world.now)) == (before, decision)
        return state, decision.action

    state, action = choose()
    assert action == Touch([], 0)
    state.touched = 0
    _, action = choose()
    assert isinstance(action, WriteStatus)
    world.write_status("a", action.status)
    assert isinstance(choose()[1], Hold)
    world.change("Pod", "a-0", status={"nominatedNodeName": "n1"})
    assert choose()[1] == AskCanary()
    state.ticket = 7
    assert choose(passed=6)[1] is None
    assert isinstance(choose(passed=7)[1], Release)

    world.change("PodGroup", "a", spec={"suspend": True})
    assert isinstance(choose(passed=7)[1], LiftHolds)
