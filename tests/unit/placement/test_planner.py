import pytest

from abreast.api.objects import Key
from abreast.placement.framework.built_in_policies import Priority
from tests.builders import gang, offer, on_label, pod, pod_group, queue
from tests.unit.world import Leader

TAINT = {"key": "k", "value": "v", "effect": "NoSchedule"}


def required(*terms):
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}}


@pytest.mark.parametrize(
    ("terms", "fits"),
    [
        ([on_label("size", "In", "4", "8")], True),
        ([on_label("size", "NotIn", "8")], False),
        ([on_label("other", "NotIn", "8")], True),
        ([on_label("size", "Gt", "7")], True),
        ([on_label("size", "Lt", "8")], False),
        ([on_label("zone", "Gt", "0")], False),
        ([on_label("other", "Exists"), on_label("other", "DoesNotExist")], True),
        ([{}], False),
        ([{"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n1"]}]}], False),
    ],
)
def test_node_affinity(world, terms, fits):
    world.add_nodes(1, labels={"size": "8", "zone": "a"})
    world.add(*gang("a", 1, affinity=required(*terms)))
    assert bool(world.plan()["a"].assigned) == fits


@pytest.mark.parametrize(
    ("taint", "toleration", "fits"),
    [
        (TAINT, {"operator": "Exists"}, True),
        (TAINT, {"key": "k", "value": "v"}, True),
        (TAINT, {"key": "k", "value": "w"}, False),
        (TAINT, {"key": "k", "operator": "Exists", "effect": "NoExecute"}, False),
        (TAINT | {"effect": "NoExecute"}, {"key": "other", "operator": "Exists"}, False),
        (TAINT | {"effect": "PreferNoSchedule"}, {"key": "other", "operator": "Exists"}, True),
    ],
)
def test_tolerations(world, taint, toleration, fits):
    world.add_nodes(1, taints=[taint])
    world.add(*gang("a", 1, tolerations=[toleration]))
    assert bool(world.plan()["a"].assigned) == fits


def test_the_most_constrained_shape_goes_first(world):
    world.add_nodes(1, cpu=4, labels={"disk": "ssd"})
    world.add_nodes(1, cpu=4)
    world.add(pod_group("a", 2), pod("a-0", "a", cpu=4), pod("a-1", "a", cpu=4, nodeSelector={"disk": "ssd"}))
    assert world.nodes_of(world.plan()["a"]) == {"a-0": "n2", "a-1": "n1"}


def test_small_members_are_packed_so_that_whole_nodes_stay_free(world):
    world.add_nodes(3, gpu=8)
    world.add(pod("plain", gpu=2, nodeName="n2"), *gang("a", 3, gpu=2))
    assert set(world.plan()["a"].assigned.values()) == {"n2"}


def test_a_member_that_is_too_big_does_not_hold_back_a_minimum_of_others(world):
    world.add_nodes(1, cpu=2)
    world.add(pod_group("a", 2), pod("a-0", "a", cpu=9), pod("a-1", "a", cpu=1), pod("a-2", "a", cpu=1))
    assert world.nodes_of(world.plan()["a"]) == {"a-1": "n1", "a-2": "n1"}


def test_a_terminating_pod_is_charged_until_it_is_gone(world):
    world.add_nodes(1, gpu=8)
    world.add(pod("old", gpu=8, nodeName="n1"), *gang("a", 1, gpu=8))
    world.change("Pod", "old", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})
    assert world.plan()["a"].no_fit.reason == "NoRoom"

    world.delete("Pod", "old")
    assert world.plan()["a"].assigned


def test_a_gangs_holds_and_its_reservation_are_charged_once(world):
    world.add_nodes(1, gpu=8)
    world.add(*gang("a", 2, gpu=2))
    world.record("a")
    world.change("Pod", "a-0", status={"nominatedNodeName": "n1"})
    world.add(*gang("b", 2, gpu=2), *gang("c", 1, gpu=1))

    assert {name: len(each.assigned) for name, each in world.plan().items()} == {"a": 2, "b": 2, "c": 0}


def test_reclaimed_room_needs_both_the_offer_and_its_mirror(world):
    cpu = "abreast.dev/reclaimed-millicpu"
    world.add_nodes(1, **{cpu: 2000})
    world.add(*gang("a", 3, minimum=1, limits={cpu: 1000}))
    assert not world.plan()["a"].assigned

    world.add(offer("n1", "1"))
    assert len(world.plan()["a"].assigned) == 1
    world.change("QoSNodeResource", "n1", spec={"reclaimed": {"cpu": "3"}})
    assert len(world.plan()["a"].assigned) == 2


@pytest.mark.parametrize("hook", ["gang_key", "queue_key"])
def test_a_built_in_policy_that_raises_keeps_no_other_gang_waiting(world, monkeypatch, hook):
    def answer(self, subject, context):
        return 1 / (subject != "odd" and getattr(subject, "key", None) != Key("test", "odd"))

    monkeypatch.setattr(Priority, hook, answer)
    world.add_nodes(1)
    world.add(queue("odd"), *gang("odd", 1, group={"queue": "odd"}), *gang("fine", 1))
    assert Leader(world).settle().placement("fine").assigned
