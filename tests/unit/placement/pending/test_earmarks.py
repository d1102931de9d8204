"""An earmark keeps what a limit has left, and stands in the way of nothing else."""

import pytest

from abreast.api.objects import Key
from abreast.api.podgroup import PastStop
from abreast.gang.status import PlanResult, build_status
from abreast.placement.hints import ClusterEvent
from abreast.placement.queues.tree import QueueTree
from tests.builders import GPU, flavor, gang, queue
from tests.unit.placement.pending.step_by_step import ON_X, ON_Y, Steps, family
from tests.unit.placement.pending.streams import limited
from tests.unit.world import Leader, victims_of

pytestmark = pytest.mark.usefixtures("any_length")


def test_a_sibling_reclaims_its_share_of_a_capability_past_a_borrower_s_earmark(world):
    steps = family(world)
    for number in range(5):
        steps.submit(f"a{number}", "a")
    assert victims_of(steps.submit("owed", "b")) == ["a3"]


def test_it_may_use_what_that_earmark_keeps_if_its_victims_are_too_few(world):
    steps = family(world)
    for number in range(3):
        steps.submit(f"a{number}", "a")
    steps.submit("large", "a", 2)
    assert victims_of(steps.submit("owed", "b", 2)) == ["a2"]


def test_a_gang_preempts_in_its_own_queue_past_a_sibling_s_earmark_and_leaves_it_what_it_has(world):
    steps = family(world, capability=18)
    for number in range(3):
        steps.submit(f"a{number}", "a", group={"minRuntimeSeconds": 3000})
    steps.submit("low", "b")
    steps.submit("next", "a")
    assert steps.submit("small", "b", gpu=2).no_fit.reason == "BehindInQueue"
    assert victims_of(steps.submit("urgent", "b", priority=1)) == ["low"]


@pytest.mark.parametrize("limit", ["capability", "nodes"])
def test_a_preemptor_does_not_spare_its_victims_at_the_cost_of_a_gang_ahead(world, limit):
    steps = family(world) if limit == "capability" else Steps(world, "xxxx", limited("a"), limited("b"))
    steps.submit("own", "a", group={"maxRuntimeSeconds": 100})
    steps.submit("first", "b", group={"minRuntimeSeconds": 3000})
    steps.submit("low", "b")
    steps.submit("large", "a", 2, preemptionPolicy="Never")
    assert victims_of(steps.submit("urgent", "b", priority=1)) == ["low"]


def test_an_earmark_keeps_what_terminating_pods_are_giving_up(world):
    steps = family(world)
    for name in ("low", "ending", "other"):
        steps.submit(name, "b")
    steps.submit("own", "a")
    steps.submit("large", "a", 3, preemptionPolicy="Never")
    world.change("Pod", "ending-0", metadata={"deletionTimestamp": "2100-01-01T00:00:00Z"})
    assert victims_of(steps.submit("urgent", "b", priority=1)) == ["other"]


@pytest.fixture
def lacking_nodes(world):
    """A gang has waited for its whole capability. Now it waits for a node, which will be free in ten hours."""
    steps = Steps(world, "xxyy", limited("a", capability=8), limited("b"))
    steps.submit("long", "b", group={"maxRuntimeSeconds": 36000, "minRuntimeSeconds": 3000}, **ON_X)
    steps.submit("first", "a", **ON_Y)
    steps.submit("large", "a", 2, **ON_X)
    steps.end("first")
    assert steps.leader.placement("large").draining
    return steps


def test_the_capability_of_a_draining_gang_is_kept_but_backfilled(lacking_nodes):
    assert lacking_nodes.submit("endless", "a", gpu=1, **ON_Y).no_fit.reason == "BehindInQueue"
    assert lacking_nodes.submit("brief", "a", gpu=1, group={"maxRuntimeSeconds": 60}, **ON_Y).backfills


def test_it_is_lent_too_and_taken_back_wherever_the_borrower_runs(lacking_nodes):
    assert [key.name for key in lacking_nodes.submit("job", "a", gpu=1, is_job=True, **ON_Y).lenders] == ["large"]
    lacking_nodes.end("long")
    assert victims_of(lacking_nodes.leader.placement("large")) == ["job"]


def test_a_parent_s_capability_is_not_lent_since_siblings_would_reclaim_it_and_keep_it(world):
    steps = Steps(world, "xxyy", limited("p", capability=8), limited("a", "p"), limited("b"))
    steps.submit("long", "b", group={"maxRuntimeSeconds": 36000, "minRuntimeSeconds": 3000}, **ON_X)
    steps.submit("first", "a", **ON_Y)
    steps.submit("large", "a", 2, **ON_X)
    steps.end("first")
    assert steps.submit("job", "a", gpu=1, is_job=True, **ON_Y).no_fit.reason == "BehindInQueue"


def test_an_earmark_ends_with_its_capability(lacking_nodes):
    lacking_nodes.world.change("Queue", "a", spec={"capability": None})
    assert len(lacking_nodes.submit("elastic", "a", 2, gpu=1, minimum=1, **ON_Y).assigned) == 2


def test_an_earmark_in_a_parent_leaves_a_sibling_what_the_gang_does_not_need(world):
    queues = limited("p", capability=20), limited("a", "p", capability=8), limited("b", "p"), limited("other")
    steps = Steps(world, "xxyyyy", *queues)
    steps.submit("long", "other", **ON_X)
    steps.submit("first", "b", 4, **ON_Y)
    steps.submit("large", "a", 2, preemptionPolicy="Never", **ON_X)
    steps.end("first")
    assert steps.submit("fitting", "b", 3, **ON_Y).assigned
    assert steps.submit("more", "b", gpu=1, **ON_Y).no_fit.reason == "BehindInQueue"


@pytest.mark.parametrize("owed", [{}, {"x": {"guarantee": 4}}], ids=["by weight", "guaranteed"])
def test_a_capability_over_all_flavors_is_reclaimed_from_a_queue_that_is_within_its_share_of_each(world, owed):
    queues = limited("p"), limited("a", "p"), limited("b", "p", **owed)
    steps = Steps(world, "xxxxyyyy", flavor("x"), flavor("y"), *queues)
    for number, name in enumerate("xxyy"):
        steps.submit(f"a{number}", "a", group={"flavors": [name]})
    world.change("Queue", "p", spec={"capability": {GPU: 12}})
    assert victims_of(steps.submit("owed", "b", group={"flavors": ["x"]})) == ["a2", "a3"]
    assert steps.leader.gang_cache.plan(world.now)[0].shares.shown_deserved("p")[GPU] == 12


def test_a_guarantee_in_a_flavor_is_cut_to_the_queue_s_total_capability(world):
    steps = Steps(world, "xxx", flavor("x"), flavor("y"), limited("a", capability=4, x={"guarantee": 8}), limited("b"))
    assert steps.submit("rest", "b", 2).assigned


@pytest.mark.parametrize(
    ("changes", "drains"),
    [
        ({}, False),
        ({"stops": 1}, True),
        ({"ran": 500}, True),
        ({"size": 2}, True),
        ({"terms": {"minRuntimeSeconds": 60}}, True),
        ({"queue": {"timeSliceSeconds": 5}}, True),
        ({"ago": 1800}, True),
    ],
    ids=["twice", "once", "after long runs", "within its share", "protected", "after time slices", "long ago"],
)
def test_nothing_is_kept_for_a_gang_that_is_reclaimed_soon_after_each_start(world, changes, drains):
    case = {"stops": 2, "ran": 5, "size": 3, "terms": {}, "queue": {}, "ago": 0} | changes
    steps = Steps(world, "xxxx", limited("a", **case["queue"]), limited("b"))
    steps.submit("own", "a", group={"preemptible": False})
    steps.submit("other", "b", 2)
    world.add(*gang("large", case["size"], gpu=4, group={"queue": "a"} | case["terms"]))
    status = build_status(world.assess("large"), PlanResult(), world.now)
    for _ in range(case["stops"]):
        world.wait(1000)
        stop = PastStop(at=world.now, reason="Preempted", message="", ran_seconds=case["ran"])
        status.stops = [*(status.stops or ()), stop]
    world.wait(case["ago"])
    world.write_status("large", status)
    small = steps.submit("small", "a")
    assert (bool(steps.leader.placement("large").draining), bool(small.assigned)) == (drains, not drains)
    assert ("minRuntimeSeconds" in steps.leader.placement("large").no_fit.message) != drains


def test_what_a_queue_is_stated_to_deserve_in_a_flavor_is_not_reclaimed_for_a_share_of_the_total(world):
    queues = limited("p", capability=16), limited("a", "p", x={"deserved": {GPU: 12}}), limited("b", "p")
    steps = Steps(world, "xxxxyyyy", flavor("x"), flavor("y"), *queues)
    for number in range(3):
        steps.submit(f"a{number}", "a", group={"flavors": ["x"]})
    steps.submit("b0", "b", group={"flavors": ["y"]})
    assert not steps.submit("b1", "b", group={"flavors": ["y"]}).assigned


def test_the_guarantees_of_siblings_are_not_summed_up_again_for_each_gang(world, monkeypatch):
    world.add_nodes(1, gpu=100)
    world.add(queue("p", capability={GPU: 80}))
    for name in (f"q{number}" for number in range(40)):
        world.add(limited(name, "p", guarantee=1, capability=2), *gang(name, 3, gpu=1, group={"queue": name}))
    sums, children = [], QueueTree.guaranteed_children
    monkeypatch.setattr(QueueTree, "guaranteed_children", lambda *given: sums.append(1) or children(*given))
    assert {each.no_fit.reason for each in world.plan().values()} == {"NeverFits"}
    assert len(sums) < 10 * 40


def test_an_estimate_names_the_gang_under_its_capability_among_those_that_end_at_once(world):
    steps = Steps(world, "xxx", limited("a", capability=4), limited("b"))
    steps.submit("ours", "a", group={"maxRuntimeSeconds": 301})
    steps.submit("theirs", "b", group={"maxRuntimeSeconds": 300})
    world.change("Node", "n1", spec={"unschedulable": True})
    steps.submit("waits", "a")
    estimate = steps.leader.gang_cache.forecast(world.now).start_of(Key("test", "waits"))
    assert estimate.awaits.name == "ours"


def test_a_gang_preempts_once_the_earmark_has_let_another_pass_in_the_same_plan(world):
    """Its first search for victims fails, since they would refill the earmark. That failure must not stand."""
    world.add_nodes(8, gpu=8)
    world.add(limited("p", capability=24), *(limited(name, "p", reclaimable=False) for name in "abc"))
    for name in "ab":
        world.run(f"old-{name}", 1, gpu=8, group={"queue": name, "maxRuntimeSeconds": 3000})
    world.add(*gang("large", 3, gpu=8, group={"queue": "a"}))
    world.wait(5)
    leader = Leader(world).settle()
    world.add(*gang("brief", 1, gpu=8, group={"queue": "c", "maxRuntimeSeconds": 100}))
    world.add(*gang("urgent", 1, gpu=8, priority=1, group={"queue": "b"}))
    leader.turn()
    assert leader.placement("brief").backfills
    world.cache.note(ClusterEvent.TURN)
    leader.turn()
    assert victims_of(leader.placement("urgent")) == ["old-b"]


@pytest.mark.parametrize(
    ("size", "terms", "passes"),
    [(4, {}, True), (4, {"minRuntimeSeconds": 600}, False), (3, {}, False)],
    ids=["it would evict the other", "the other is protected", "both will fit"],
)
def test_a_sibling_does_not_wait_for_a_gang_that_it_would_evict_at_once(world, size, terms, passes):
    steps = family(world)
    steps.submit("first", "a", 2)
    assert steps.submit("large", "a", size, group=terms).earmarks
    assert bool(steps.submit("small", "b", gpu=2).assigned) == passes
