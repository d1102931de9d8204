"""Agreement with kubelets, the Job controller, the eviction API, autoscalers and newer schedulers."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.adapters.enabled import Adapters
from abreast.api.config import Config, Timing
from abreast.api.names import RECLAIMED_CPU
from abreast.api.objects import Key
from abreast.api.policy import BudgetIndex
from abreast.api.selectors import Requirement, Taint, Toleration, selects
from abreast.control.scheduler.gangs import GangCache
from abreast.gang import disruption
from abreast.placement.fit.bounds import bounds_of
from abreast.placement.planner import Planner
from abreast.reclaim.offer import to_show
from tests.builders import (
    FREE_REPAIR,
    GATE,
    GPU,
    GROUP,
    QUEUE,
    attach_limit,
    claim,
    gang,
    job,
    mounting,
    offer,
    pod,
    pod_group,
    queue,
    storage_class,
    template,
    volume,
)
from tests.devices import DEVICES, device_class, gpus, resource_slice
from tests.unit.world import World

REJECTED = {"phase": "Failed", "reason": "SysctlForbidden", "message": "Pod was rejected: forbidden sysctl"}


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (REJECTED, "SysctlForbidden: forbidden sysctl"),
        (REJECTED | {"reason": "SomethingNew"}, "SomethingNew: forbidden sysctl"),
        ({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, "UnexpectedAdmissionError"),
        ({"phase": "Failed", "reason": f"OutOf{GPU}"}, f"OutOf{GPU}"),
    ],
)
def test_a_rejected_member_is_named_and_its_replacement_goes_elsewhere(world, status, words):
    world.add_nodes(2)
    world.add(pod_group("a", 2), job("good", 1, template("a")), job("bad", 1, template("a")))
    world.add(pod("good-0", "a", cpu=1), owner="good")
    world.add(pod("bad-0", "a", cpu=1), owner="bad")
    world.start("a")

    world.change("Pod", "bad-0", status=status)
    assert world.record("a").message == (
        f"1 of 2 members are bound; 1 of 2 members exist; the kubelet of n1 rejected bad-0: {words}"
    )
    world.add(pod("bad-1", "a", cpu=1), owner="bad")
    assert world.nodes_of(world.plan()["a"]) == {"bad-1": "n2"}


def test_the_node_of_a_member_that_failed_is_avoided(world):
    world.add_nodes(2)
    world.add(*gang("a", 3))
    world.start("a")
    world.change("Pod", "a-0", status={"phase": "Failed"})
    world.change("Pod", "a-1", status={"phase": "Failed", "reason": "Evicted", "message": "low on memory"})
    assert world.record("a").attempt.avoid_nodes == ["n1"]


def test_the_replacement_of_a_rejected_gang_of_one_goes_elsewhere_too(world):
    def add_replica(name):
        body = pod(name, cpu=1, labels={QUEUE: ""}, schedulingGates=[{"name": GATE}])
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": True}
        body["metadata"]["ownerReferences"] = [owner]
        world.add(body)
        world.add(pod_group(group := f"pod-{name}-{world.objects['Pod', name]['metadata']['uid'][:5]}", 1))
        return group

    world.add_nodes(2)
    first = add_replica("first")
    world.wait(700)
    world.start(first)
    assert world.cache.pods.records[Key("test", "first")].pin == "n1", "as the first release left such a pod"
    world.change("Pod", "first", status=REJECTED | {"startTime": world.now.isoformat()})
    second = add_replica("second")
    assert world.nodes_of(world.plan()[second]) == {"second": "n2"}
    world.wait(601)
    assert world.nodes_of(world.plan()[second]) == {"second": "n1"}


def on_exit(action, operator, *values):
    return {"action": action, "onExitCodes": {"operator": operator, "values": list(values)}}


IGNORE = FREE_REPAIR["rules"][0]


@pytest.mark.parametrize(
    ("rules", "marked", "fails"),
    [
        ([], True, False),
        ([IGNORE], True, False),
        ([IGNORE, on_exit("FailJob", "NotIn", 0)], True, False),
        ([on_exit("FailJob", "NotIn", 0), IGNORE], True, True),
        ([on_exit("FailJob", "In", 137)], True, True),
        ([on_exit("FailJob", "In", 42)], True, False),
        ([on_exit("Ignore", "In", 137, 143), on_exit("FailJob", "NotIn", 0)], True, False),
        ([IGNORE | {"action": "FailJob"}], False, True),
    ],
)
def test_members_are_marked_before_a_suspension_unless_that_would_fail_their_job(world, rules, marked, fails):
    world.add_nodes(1)
    world.add(pod_group("a", 1), job("a", 1, template("a"), podFailurePolicy={"rules": rules}))
    world.add(pod("a-0", "a"), owner="a")
    world.start("a")

    members = world.assess("a").gang
    assert (bool(disruption.pods_to_mark(members)), bool(members.workloads[0].stop_hazard)) == (marked, fails)


_labels = st.dictionaries(st.sampled_from("ab"), st.sampled_from("xy"))
_requirement = st.fixed_dictionaries(
    {
        "key": st.sampled_from("ab"),
        "operator": st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist"]),
        "values": st.lists(st.sampled_from("xy"), max_size=3),
    }
)
_selector = st.none() | st.fixed_dictionaries(
    {"matchLabels": _labels, "matchExpressions": st.lists(_requirement, max_size=2)}
)


@given(st.lists(_selector, max_size=5), st.lists(_labels, min_size=1, max_size=2))
def test_the_index_of_budgets_finds_exactly_those_that_select_a_pod(selectors, labels):
    world = World()
    world.add(*(budget(f"b{number}", 0, selector=each) for number, each in enumerate(selectors)))
    world.add(*(pod(f"p{number}", labels=each) for number, each in enumerate(labels)))
    budgets, pods = world.cache.budgets.records.values(), list(world.cache.pods.records.values())
    assert BudgetIndex(budgets).of(pods) == [
        each for each in budgets if any(selects(each.selector, p.labels) for p in pods)
    ]


def budget(name, allowed, *, healthy=0, desired=1, **spec):
    status = {"observedGeneration": 1, "disruptionsAllowed": allowed}
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {GROUP: "low"}}} | spec,
        "status": status | {"currentHealthy": healthy, "desiredHealthy": desired},
    }


@pytest.mark.parametrize(
    ("phase", "budgets", "of_a_job", "goes"),
    [
        ("Running", [budget("unmet", 0)], False, False),
        ("Running", [budget("unmet", 0)], True, True),
        ("Running", [budget("met", 0, healthy=1)], False, True),
        ("Running", [budget("lenient", 0, unhealthyPodEvictionPolicy="AlwaysAllow")], False, True),
        ("Pending", [budget("one", 0), budget("two", 0)], False, True),
        ("Running", [budget("one", 5), budget("two", 5)], False, False),
        ("Running", [budget("one", 5), budget("two", 5)], True, True),
    ],
)
def test_a_member_that_is_not_ready_is_a_victim_only_if_the_eviction_api_would_agree(
    world, phase, budgets, of_a_job, goes
):
    world.add_nodes(1, gpu=8)
    world.add(pod_group("low", 1), job("low", 1, template("low")), *budgets)
    world.add(pod("low-0", "low", gpu=8), owner="low" if of_a_job else None)
    world.start("low")
    world.change("Pod", "low-0", status={"phase": phase})
    world.add(*gang("high", 1, gpu=8, priority=10))

    assert bool(world.plan()["high"].preemption) == goes
    assert (disruption.budget_objection(world.assess("low").gang) is None) == goes


@pytest.mark.parametrize("priority", [0, 100])
def test_a_nominated_pod_that_awaits_its_volume_keeps_its_room_from_any_priority_and_counts_once(world, priority):
    world.add_nodes(1, cpu=4)
    world.add(storage_class("slow", "disk.example.com"), claim("data", "slow"))
    world.add(pod("plain", cpu=2, volumes=mounting("data")) | {"status": {"nominatedNodeName": "n1"}})
    world.change(
        "PersistentVolumeClaim", "data", metadata={"annotations": {"volume.kubernetes.io/selected-node": "n1"}}
    )
    world.add(*gang("a", 3, minimum=1, cpu=1, priority=priority))
    assert len(world.plan()["a"].assigned) == 2


def test_a_resource_that_a_device_class_serves_fits_and_counts_as_any_gpu_does(world):
    world.add_nodes(2, cpu=4)
    world.add(queue("q", capability={GPU: 8}), queue("other", guarantee={GPU: 4}))
    world.add(*gang("a", 2, cpu=4, gpu=4, group={"queue": "q"}), device_class(extendedResourceName=GPU))
    assert world.plan()["a"].no_fit.reason == "NeverFits"

    world.add(resource_slice("n1", gpus(8)), resource_slice("n2", gpus(8)))
    assert all(each.shape.pinnable for each in world.assess("a").gang.members)
    world.start("a")
    world.add(*gang("b", 1, limits={DEVICES: 1}, group={"queue": "q"}))
    assert world.plan()["b"].no_fit.reason == "OverCapability"


def test_each_rejection_is_remembered_for_the_whole_time(world):
    world.add_nodes(2, gpu=8)
    world.add(*gang("a", 3, minimum=1, gpu=4, group={"recoveryTimeoutSeconds": 9999}))
    world.start("a")
    for name, seconds in (("a-0", 595), ("a-2", 595)):
        world.change("Pod", name, status=REJECTED)
        world.record("a")
        world.wait(seconds)
    assert world.record("a").attempt.avoid_nodes == ["n1", "n2"]


def test_a_member_of_a_scheduling_group_is_not_pinned(world):
    world.add_nodes(1)
    world.add(*gang("a", 1, schedulingGroup={"podGroupName": "theirs"}))
    assert "1 member has a scheduling group, which the planner can't check" in world.record("a").message


def test_a_member_without_a_pin_is_kept_to_its_queues_nodes_its_domain_and_off_revocable_nodes(world):
    world.add_nodes(1, labels={"pool": "a", "zone": "z1"})
    world.add_nodes(1, labels={"abreast.dev/revocable-zone": "night"})
    world.add(queue("q", nodeSelector={"pool": "a"}))
    world.add(*gang("a", 1, group={"queue": "q", "topology": {"required": "zone"}}, resourceClaims=[{"name": "gpu"}]))
    members, nodes = world.assess("a").gang, world.cache.snapshot().nodes

    assert bounds_of(members.members[0], "n1", members.spec, world.cache.queue_tree, nodes) == (
        Requirement("pool", "In", ("a",)),
        Requirement("zone", "In", ("z1",)),
        Requirement("abreast.dev/revocable-zone", "DoesNotExist"),
    )


@pytest.mark.parametrize(
    ("operator", "taint", "tolerated"),
    [
        ("Gt", "951", True),
        ("Gt", "950", False),
        ("Lt", "-3", True),
        ("Lt", "950", False),
        ("Gt", "0951", False),
        ("Lt", "", False),
    ],
)
def test_a_toleration_may_compare_numbers(operator, taint, tolerated):
    assert Toleration("sla", operator, "950").tolerates(Taint("sla", taint)) == tolerated


@pytest.mark.parametrize(("required", "node"), [(True, "n2"), (False, "n1")])
def test_a_csi_driver_may_ask_to_be_on_the_node(world, required, node):
    world.add_nodes(2)
    driver = {"kind": "CSIDriver", "metadata": {"name": "disk.example.com"}}
    bound = claim("data", "fast", volumeName="disk")
    bound["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    world.add(driver | {"spec": {"preventPodSchedulingIfMissing": required}}, attach_limit("n2", None))
    world.add(storage_class("fast"), volume("disk", "fast"), bound, *gang("a", 1, volumes=mounting("data")))
    assert world.nodes_of(world.plan()["a"]) == {"a-0": node}


def test_a_gang_that_has_asked_for_nodes_drains_only_once_they_are_overdue(world):
    world.add_nodes(2, gpu=8)
    world.add(pod("busy", gpu=8, nodeName="n1"), *gang("a", 2, gpu=8))
    gang_cache, key = GangCache(world.cache, Planner(world.rules), Timing()), Key("test", "a")
    gang_cache.most_requests, gang_cache.drain_after = 1, timedelta(seconds=300)
    gang_cache.assess(key, world.now)

    for seconds, draining in ((0, 0), (299, 0), (1, 2)):
        world.wait(seconds)
        plan = gang_cache.plan(world.now)[0]
        assert (bool(plan.placements[key].wanted), len(plan.placements[key].draining)) == (True, draining)
        assert draining or plan.look_again_at == gang_cache.states[key].asking_since + gang_cache.drain_after


def test_a_node_shows_what_runs_when_less_is_on_offer_and_the_planner_gives_none_of_that_away(world):
    world.add_nodes(1, **{RECLAIMED_CPU: 2000})
    world.add(offer("n1", "4") | {"status": {"allocatable": {"cpu": "0", "memory": "0"}}})
    world.add(pod("running", limits={RECLAIMED_CPU: 2000}, nodeName="n1"), *gang("a", 1, limits={RECLAIMED_CPU: 1000}))
    assert to_show({RECLAIMED_CPU: 0}, world.cache.pods_on("n1")) == {RECLAIMED_CPU: 2000}

    world.delete("Pod", "running")
    assert not world.plan()["a"].assigned


def test_kueue_may_name_the_group_in_an_annotation():
    annotations = {"kueue.x-k8s.io/pod-group-name": "a", "kueue.x-k8s.io/pod-group-total-count": "2"}
    member = pod("a-0", annotations=annotations)
    Adapters(Config(adapters=["kueue"])).adapt(member)
    assert member["metadata"]["labels"] == {GROUP: "a"}
