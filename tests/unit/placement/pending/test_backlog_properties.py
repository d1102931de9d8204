"""Through random changes, a backlog leaves out no gang that could act."""

import pytest

from tests.settings import examples
from tests.unit.placement.pending.lab import Lab
from tests.unit.world import Leader

# A short gang behind an earmark, a drain that gives way in mid-plan, two repeated plans that are cut short, and
# three left-out gangs that come to be barred, which changes the shares.
RARE_SEEDS = (70, 266, 339, 914, 565, 1139, 1265)


@pytest.mark.usefixtures("any_length")
@pytest.mark.parametrize("seed", [*range(examples(12)), *RARE_SEEDS])
def test_at_rest_no_gang_of_the_backlog_would_start_or_evict_if_it_had_a_turn(seed):
    lab = Lab(seed)
    for _ in range(8):
        lab.submit()
    leader = Leader(lab.world, effort=4)
    for _ in range(16):
        lab.change()
        lab.play(leader)
        left_out = {key.name for key in leader.gang_cache.states if leader.gang_cache.is_unschedulable(key)}
        leader.gang_cache._queue.activate_all()
        assert left_out.isdisjoint(lab.play(leader)[:1])
