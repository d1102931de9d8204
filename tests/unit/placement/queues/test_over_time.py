"""Fair shares over time, budgets and users' turns, on a timeline."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abreast.api.objects import Key
from abreast.api.queue import QueueSpec
from abreast.placement.queues.line import Line, Order, places
from abreast.replay.cluster import Cluster
from abreast.replay.engine import Replay, Restarts
from abreast.replay.job import TraceJob
from tests.builders import GPU
from tests.settings import examples
from tests.unit.world import DEFAULT_RULES

HOUR, DAY = 3600, 86_400


def replayed(jobs, half_life=0, **queues):
    rules = replace(
        DEFAULT_RULES, settings=DEFAULT_RULES.settings.model_copy(update={"usage_half_life_seconds": half_life})
    )
    specs = {name: QueueSpec.model_validate(spec) for name, spec in queues.items()}
    return Replay(jobs, Cluster(Cluster.of_equal_nodes(4, 1).nodes, queues=specs), rules, Restarts()).run(
        lambda _: None
    )


def hours(jobs, outcome, until, **whose):
    own = (at for at, job in enumerate(jobs) if all(getattr(job, name) == value for name, value in whose.items()))
    return sum(max(min(until - outcome.starts[at], jobs[at].duration), 0) * jobs[at].gpus for at in own) / HOUR


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("half_life", "weight", "ratio"), [(7 * DAY, 1, 1), (5 * DAY, 1, 1), (7 * DAY, 2, 2), (0, 1, 10)]
)
def test_queues_whose_gangs_need_the_whole_cluster_get_hours_by_weight(half_life, weight, ratio):
    jobs = [*[TraceJob(0, 10 * HOUR, 4, queue="long")] * 30, *[TraceJob(0, HOUR, 4, queue="short")] * 200]
    outcome = replayed(jobs, half_life, long={"weight": weight}, short={})
    long, short = (hours(jobs, outcome, 300 * HOUR, queue=name) for name in ("long", "short"))
    assert long / short == pytest.approx(ratio, rel=0.1)


def test_recent_use_lowers_a_claim_on_spare_room_but_not_what_a_queue_is_stated_to_deserve():
    def running_after_a_busy_week(**spec):
        jobs = [TraceJob(0, 7 * DAY, 4, queue="busy")]
        jobs += [TraceJob(7 * DAY, HOUR, 1, queue=name) for name in ("busy", "idle") for _ in range(4)]
        outcome = replayed(jobs, DAY, busy=spec, idle={})
        return sum(outcome.waits[at] == 0 for at in range(1, 5))

    assert running_after_a_busy_week() < 2
    assert running_after_a_busy_week(deserved={GPU: 2}) == 2


def test_recent_use_moves_a_user_back():
    jobs = [TraceJob(0, DAY, 4, user="ann"), TraceJob(1, 10, 4, user="bob"), TraceJob(DAY + 1, 10, 4, user="cy")]
    jobs += [TraceJob(DAY + 2, 10, 4, user=user) for user in ("ann", "bob")]
    for half_life, first in ((0, 3), (DAY, 4)):
        starts = replayed(jobs, half_life).starts
        assert min((3, 4), key=starts.get) == first


def test_a_busy_users_large_gang_waits_for_its_queues_patience_at_most():
    jobs = [TraceJob(0, 10 * DAY, 1, user="ann"), TraceJob(1, 10, 3, user="ann")]
    jobs = sorted(jobs + [TraceJob(at * 10, 60, 1, user=f"u{at % 7}") for at in range(300)])
    large = next(at for at, job in enumerate(jobs) if job.gpus == 3)
    assert replayed(jobs, default={"patienceSeconds": 600}).waits[large] <= 660


def test_a_spent_budget_holds_jobs_until_it_renews():
    jobs = [TraceJob(at, 2 * HOUR, 4) for at in range(3)]
    starts = replayed(jobs, default={"budget": {"period": "Day", "hours": {GPU: 10}}}).starts
    assert starts == {0: 0, 1: 2 * HOUR, 2: DAY}
    assert replayed(jobs, default={"budget": {"period": "Day", "hours": {GPU: 0}}}).starts == {}


@settings(max_examples=examples(50))
@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from("abc"), st.booleans()), max_size=12))
def test_a_place_in_line_is_the_turn_that_the_gang_gets_if_all_start(gangs):
    orders = [Order((rank,), user, (age,), Key("", str(age))) for age, (rank, user, _) in enumerate(gangs)]
    turns = {user: (0, at) for at, user in enumerate("bca")}
    left_out = sorted(order for order, gang in zip(orders, gangs, strict=True) if gang[2])
    line, started, now = Line(((each, each) for each in orders), lambda user: now[user]), [], dict(turns)
    while line:
        if started and line.first().rank != started[-1].rank:
            now.update(turns)
            line = Line(list(line), now.get)
        started.append(line.pop())
        now[started[-1].user] = (len(started), 0)
    planned = {each.key: each for each in started if each not in left_out}
    assert places(planned, left_out, turns.get) == {key: started.index(each) + 1 for key, each in planned.items()}
