"""An earmark keeps what a limit has left, and stands in the way of nothing else."""

import pytest

from abreast.api.podgroup import PastStop, PodGroupStatus
from abreast.gang.status import PlanResult, build_status
from abreast.placement.queues.tree import QueueTree
from tests.builders import GPU, flavor, gang, pod, queue
from tests.unit.placement.pending.leading import add_job, come_to_rest, run_as_planned, starts
from tests.unit.placement.pending.streams import limited
from tests.unit.world import Leader, victims_of

pytestmark = pytest.mark.usefixtures("any_length")
ON_X = {"nodeSelector": {"model": "x"}}
ON_Y = {"nodeSelector": {"model": "y"}}


class Lab:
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
    return Lab(world, "xxxxxx", limited("p", capability=capability), limited("a", "p"), limited("b", "p"))


def test_a_sibling_reclaims_its_share_of_a_capability_past_a_borrower_s_earmark(world):
    lab = family(world)
    for number in range(5):
        lab.submit(f"a{number}", "a")
    assert victims_of(lab.submit("owed", "b")) == ["a3"]


def test_it_may_use_what_that_earmark_keeps_if_its_victims_are_too_few(world):
    lab = family(world)
    for number in range(3):
        lab.submit(f"a{number}", "a")
    lab.submit("large", "a", 2)
    assert victims_of(lab.submit("owed", "b", 2)) == ["a2"]


def test_a_gang_preempts_in_its_own_queue_past_a_sibling_s_earmark_and_leaves_it_what_it_has(world):
    lab = family(world, capability=18)
    for number in range(3):
        lab.submit(f"a{number}", "a", group={"minRuntimeSeconds": 3000})
    lab.submit("low", "b")
    lab.submit("next", "a")
    assert lab.submit("small", "b", gpu=2).no_fit.reason == "BehindInQueue"
    assert victims_of(lab.submit("urgent", "b", priority=1)) == ["low"]


@pytest.mark.parametrize("limit", ["capability", "nodes"])
def test_a_preemptor_does_not_spare_its_victims_at_the_cost_of_a_gang_ahead(world, limit):
    lab = family(world) if limit == "capability" else Lab(world, "xxxx", limited("a"), limited("b"))
    lab.submit("own", "a", group={"maxRuntimeSeconds": 100})
    lab.submit("first", "b", group={"minRuntimeSeconds": 3000})
    lab.submit("low", "b")
    lab.submit("large", "a", 2, preemptionPolicy="Never")
    assert victims_of(lab.submit("urgent", "b", priority=1)) == ["low"]


def test_an_earmark_keeps_what_terminating_pods_are_giving_up(world):
    lab = family(world)
    for name in ("low", "ending", "other"):
        lab.submit(name, "b")
    lab.submit("own", "a")
    lab.submit("large", "a", 3, preemptionPolicy="Never")
    world.change("Pod", "ending-0", metadata={"deletionTimestamp": "2100-01-01T00:00:00Z"})
    assert victims_of(lab.submit("urgent", "b", priority=1)) == ["other"]


@pytest.fixture
def lacking_nodes(world):
    """A gang has waited for its whole capability. Now it waits for a node, which will be free in ten hours."""
    lab = Lab(world, "xxyy", limited("a", capability=8), limited("b"))
    lab.submit("long", "b", group={"maxRuntimeSeconds": 36000, "minRuntimeSeconds": 3000}, **ON_X)
    lab.submit("first", "a", **ON_Y)
    lab.submit("large", "a", 2, **ON_X)
    lab.end("first")
    assert lab.leader.placement("large").draining
    return lab


def test_the_capability_of_a_draining_gang_is_kept_but_backfilled(lacking_nodes):
    assert lacking_nodes.submit("endless", "a", gpu=1, **ON_Y).no_fit.reason == "BehindInQueue"
    assert lacking_nodes.submit("brief", "a", gpu=1, group={"maxRuntimeSeconds": 60}, **ON_Y).backfills


def test_it_is_lent_too_and_taken_back_wherever_the_borrower_runs(lacking_nodes):
    assert [key.name for key in lacking_nodes.submit("job", "a", gpu=1, is_job=True, **ON_Y).lenders] == ["large"]
    lacking_nodes.end("long")
    assert victims_of(lacking_nodes.leader.placement("large")) == ["job"]


def test_a_parent_s_capability_is_not_lent_since_siblings_would_reclaim_it_and_keep_it(world):
    lab = Lab(world, "xxyy", limited("p", capability=8), limited("a", "p"), limited("b"))
    lab.submit("long", "b", group={"maxRuntimeSeconds": 36000, "minRuntimeSeconds": 3000}, **ON_X)
    lab.submit("first", "a", **ON_Y)
    lab.submit("large", "a", 2, **ON_X)
    lab.end("first")
    assert lab.submit("job", "a", gpu=1, is_job=True, **ON_Y).no_fit.reason == "BehindInQueue"


def test_a_victim_s_terminating_pods_count_against_the_capability_though_it_is_a_preemptor_itself(world):
    queues = (limited(name, "p", reclaimable=False) for name in "ab")
    lab = Lab(world, "xxxx", limited("p", capability=8), *queues)
    lab.submit("low", "b")
    lab.submit("middle", "a", priority=1, is_job=True)
    world.add(*gang("high", 1, gpu=4, priority=2, group={"queue": "a"}))
    world.record("high")
    world.record("middle")
    world.change("Pod", "middle-0", metadata={"deletionTimestamp": "2100-01-01T00:00:00Z"})
    world.write_status("middle", PodGroupStatus())
    world.change("PodGroup", "middle", spec={"queue": "b"})
    world.add(pod("middle-1", "middle", gpu=4, priority=1), owner="middle")
    come_to_rest(lab.leader)
    assert None not in starts(lab.leader).values()


def test_an_earmark_ends_with_its_capability(lacking_nodes):
    lacking_nodes.world.change("Queue", "a", spec={"capability": None})
    assert len(lacking_nodes.submit("elastic", "a", 2, gpu=1, minimum=1, **ON_Y).assigned) == 2


def test_an_earmark_in_a_parent_leaves_a_sibling_what_the_gang_does_not_need(world):
    queues = limited("p", capability=20), limited("a", "p", capability=8), limited("b", "p"), limited("other")
    lab = Lab(world, "xxyyyy", *queues)
    lab.submit("long", "other", **ON_X)
    lab.submit("first", "b", 4, **ON_Y)
    lab.submit("large", "a", 2, preemptionPolicy="Never", **ON_X)
    lab.end("first")
    assert lab.submit("fitting", "b", 3, **ON_Y).assigned
    assert lab.submit("more", "b", gpu=1, **ON_Y).no_fit.reason == "BehindInQueue"


def test_a_reservation_is_not_lost_to_gangs_that_reclaim_beside_it(world):
    lab = family(world)
    lab.submit("small", "a")
    world.add(*gang("large", 3, gpu=4, group={"queue": "a"}))
    come_to_rest(lab.leader)
    world.add(*gang("owed", 1, gpu=4, group={"queue": "b"}))
    come_to_rest(lab.leader)
    assert starts(lab.leader) == {"large": None, "owed": ["small"]}


@pytest.mark.parametrize("owed", [{}, {"x": {"guarantee": 4}}], ids=["by weight", "guaranteed"])
def test_a_capability_over_all_flavors_is_reclaimed_from_a_queue_that_is_within_its_share_of_each(world, owed):
    queues = limited("p"), limited("a", "p"), limited("b", "p", **owed)
    lab = Lab(world, "xxxxyyyy", flavor("x"), flavor("y"), *queues)
    for number, name in enumerate("xxyy"):
        lab.submit(f"a{number}", "a", group={"flavors": [name]})
    world.change("Queue", "p", spec={"capability": {GPU: 12}})
    assert victims_of(lab.submit("owed", "b", group={"flavors": ["x"]})) == ["a2", "a3"]
    assert lab.leader.gang_cache.plan(world.now)[0].shares.shown_deserved("p")[GPU] == 12


def test_a_guarantee_in_a_flavor_is_cut_to_the_queue_s_total_capability(world):
    lab = Lab(world, "xxx", flavor("x"), flavor("y"), limited("a", capability=4, x={"guarantee": 8}), limited("b"))
    assert lab.submit("rest", "b", 2).assigned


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
    lab = Lab(world, "xxxx", limited("a", **case["queue"]), limited("b"))
    lab.submit("own", "a", group={"preemptible": False})
    lab.submit("other", "b", 2)
    world.add(*gang("large", case["size"], gpu=4, group={"queue": "a"} | case["terms"]))
    status = build_status(world.assess("large"), PlanResult(), world.now)
    for _ in range(case["stops"]):
        world.wait(1000)
        stop = PastStop(at=world.now, reason="Preempted", message="", ran_seconds=case["ran"])
        status.stops = [*(status.stops or ()), stop]
    world.wait(case["ago"])
    world.write_status("large", status)
    small = lab.submit("small", "a")
    assert (bool(lab.leader.placement("large").draining), bool(small.assigned)) == (drains, not drains)
    assert ("minRuntimeSeconds" in lab.leader.placement("large").no_fit.message) != drains


def test_what_a_queue_is_stated_to_deserve_in_a_flavor_is_not_reclaimed_for_a_share_of_the_total(world):
    queues = limited("p", capability=16), limited("a", "p", x={"deserved": {GPU: 12}}), limited("b", "p")
    lab = Lab(world, "xxxxyyyy", flavor("x"), flavor("y"), *queues)
    for number in range(3):
        lab.submit(f"a{number}", "a", group={"flavors": ["x"]})
    lab.submit("b0", "b", group={"flavors": ["y"]})
    assert not lab.submit("b1", "b", group={"flavors": ["y"]}).assigned


def test_gangs_that_preempt_under_one_capability_at_once_keep_their_victims_from_plan_to_plan(world):
    queues = (limited(name, "p", reclaimable=False) for name in "abc")
    lab = Lab(world, "xxxxxxxx", limited("p", capability=12), *queues)
    for name in "abc":
        lab.submit(f"low-{name}", name)
    for name in "abc":
        world.add(*gang(f"high-{name}", 1, gpu=4, priority=1, group={"queue": name}))
    for _ in range(4):
        lab.leader.turn()
        assert starts(lab.leader) == {f"high-{name}": [f"low-{name}"] for name in "abc"}


def test_a_gang_that_reclaims_keeps_its_victims_though_its_reservation_moves_the_shares(world):
    lab = Lab(world, "xxx", limited("a", user=4), limited("b"))
    for number in range(3):
        lab.submit(f"b{number}", "b", gpu=3)
    world.add(*gang("first", 1, gpu=2, group={"queue": "a"}), *gang("second", 1, gpu=4, group={"queue": "a"}))
    come_to_rest(lab.leader)
    for _ in range(4):
        lab.leader.turn()
        assert starts(lab.leader) == {"first": ["b2"]}


def test_the_guarantees_of_siblings_are_not_summed_up_again_for_each_gang(world, monkeypatch):
    world.add_nodes(1, gpu=100)
    world.add(queue("p", capability={GPU: 80}))
    for name in (f"q{number}" for number in range(40)):
        world.add(limited(name, "p", guarantee=1, capability=2), *gang(name, 3, gpu=1, group={"queue": name}))
    sums, children = [], QueueTree.guaranteed_children
    monkeypatch.setattr(QueueTree, "guaranteed_children", lambda *given: sums.append(1) or children(*given))
    assert {each.no_fit.reason for each in world.plan().values()} == {"NeverFits"}
    assert len(sums) < 10 * 40
