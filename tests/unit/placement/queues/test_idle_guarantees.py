"""An idle guarantee leaves a full cluster no headroom, which must neither stop drains nor cost more victims."""

import pytest

from abreast.api.podgroup import PodGroupStatus
from tests.builders import GPU, gang, pod, queue
from tests.unit.placement.pending.leading import add_job, come_to_rest, run_as_planned, starts
from tests.unit.world import Leader, victims_of


@pytest.fixture
def full(world):
    """Of 12 GPUs, 10 are in use by small gangs and 2 are guaranteed."""
    world.add_nodes(3, gpu=4)
    world.add(queue("quick", guarantee={GPU: 2}))
    for number in range(10):
        add_job(world, f"old{number}", 1, gpu=1)
    leader = Leader(world)
    assert len(start_all(leader)) == 10
    return leader


def start_all(leader):
    come_to_rest(leader)
    names = [name for name, victims in starts(leader).items() if not victims]
    for name in names:
        run_as_planned(leader, name)
    come_to_rest(leader)
    return names


def remove(world, name):
    world.delete("Pod", f"{name}-0")
    world.delete("PodGroup", name)


def test_drained_room_is_still_lent_and_the_guaranteed_room_beside_it_is_not(world, full):
    world.add(*gang("large", 1, gpu=4))
    come_to_rest(full)
    (drained,) = full.placement("large").draining.values()
    elsewhere = [each.group for each in world.cache.pods.records.values() if each.node not in (None, drained)]
    for name in elsewhere[:2]:
        remove(world, name)
    world.wait(1)
    world.add(*gang("bare", 1, gpu=1))
    add_job(world, "job", 1, gpu=1)
    add_job(world, "owner", 1, gpu=1, group={"queue": "quick"})
    come_to_rest(full)
    assert full.placement("bare").no_fit.reason == "Guaranteed"
    assert list(full.placement("job").assigned.values()) == [drained]
    assert full.placement("job").lenders
    assert not full.placement("owner").lenders
    assert starts(full) == {"job": None, "owner": None}


def test_no_node_is_drained_for_a_gang_that_services_and_guarantees_leave_too_little(world):
    world.add_nodes(3, gpu=4)
    service = pod("service", gpu=3, nodeName="n1", restartPolicy="Always")
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "s", "uid": "s", "controller": True}
    service["metadata"]["ownerReferences"] = [owner]
    world.add(queue("quick", guarantee={GPU: 2}), service, *gang("large", 2, gpu=4))
    placement = world.plan()["large"]
    assert (placement.no_fit.reason, placement.draining) == ("Guaranteed", {})


def test_nor_for_one_that_cordons_and_guarantees_leave_too_little(world):
    world.add_nodes(3, gpu=4)
    world.change("Node", "n3", spec={"unschedulable": True})
    world.add(queue("quick", guarantee={GPU: 2}), *gang("large", 2, gpu=4))
    assert not world.plan()["large"].draining


@pytest.mark.parametrize(
    ("terms", "most"),
    [({}, 10), ({"capability": {GPU: 8}}, 6), ({"guarantee": {GPU: 11}}, 10)],
    ids=["of the cluster", "of a capability", "of a guarantee"],
)
def test_a_gang_never_fits_if_it_needs_what_a_sibling_is_guaranteed(world, terms, most):
    world.add_nodes(3, gpu=4)
    world.add(queue("parent", **terms), queue("a", parent="parent"), queue("b", parent="parent", guarantee={GPU: 2}))
    world.add(*gang("large", most + 1, gpu=1, group={"queue": "a"}), *gang("less", most, gpu=1, group={"queue": "a"}))
    plan = world.plan()
    assert plan["large"].no_fit.reason == "NeverFits"
    assert plan["less"].assigned


def test_the_guarantee_is_the_reason_only_for_a_gang_that_the_nodes_could_take(world, full):
    world.schedule(drain=False)
    world.add(*gang("large", 2, gpu=4), *gang("small", 1, gpu=1))
    assert {name: each.no_fit.reason for name, each in world.plan().items()} == {
        "large": "NoRoom",
        "small": "Guaranteed",
    }


def test_no_more_victims_are_chosen_for_one_that_has_gone_but_is_still_charged(world, full):
    world.add(*gang("high", 1, gpu=4, priority=1))
    chosen = [each.name for each in world.record("high").preemption.victims]
    for name in chosen:  # it has been stopped, and waits again while its pod terminates
        world.change("Pod", f"{name}-0", metadata={"deletionTimestamp": "2100-01-01T00:00:00Z"})
        attempt = world.assess(name).status.attempt.model_copy(update={"running_since": None, "ran_at": None})
        world.write_status(name, PodGroupStatus(attempt=attempt, observed_generation=1))
    assert victims_of(full.settle().placement("high")) == chosen

    world.delete("Pod", f"{chosen[0]}-0")
    full.changed.clear()
    full.gang_cache.plan(world.now)

    assert victims_of(full.placement("high")) == chosen
