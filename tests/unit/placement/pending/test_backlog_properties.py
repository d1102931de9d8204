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
    check_through_changes(Lab(seed))


@pytest.mark.usefixtures("any_length")
@pytest.mark.parametrize("seed", range(examples(12)))
def test_nor_would_one_among_loans_launchers_and_deleted_queues(seed):
    check_through_changes(Lab(seed, with_jobs=True))


def check_through_changes(lab):
    for _ in range(8):
        lab.submit()
    leader = Leader(lab.world, effort=4)
    for _ in range(16):
        lab.change()
        lab.play(leader)
        left_out = {key.name for key in leader.gang_cache.states if leader.gang_cache.is_unschedulable(key)}
        leader.gang_cache._queue.activate_all()
        assert left_out.isdisjoint(lab.play(leader)[:1])
