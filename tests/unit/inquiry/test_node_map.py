"""What `top` shows of DRA devices, and of tainted and quarantined nodes."""

import click
import pytest

from abreast.api.node_health import NodeStanding
from abreast.cli import top
from abreast.inquiry.node_map import node_map
from tests.builders import GPU, gang
from tests.devices import DEVICES, DRIVER, device, device_class, gpus, request, resource_claim, resource_slice, shared

PIN = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]}


def shown_after_a_gang_takes(world, *devices):
    world.add(resource_claim("ours", request(len(devices))), *gang("a", 2, resourceClaims=shared("ours")))
    world.start("a")
    results = [{"request": "gpu", "driver": DRIVER, "pool": "n1", "device": each} for each in devices]
    users = [{"resource": "pods", "name": pod.name, "uid": pod.uid} for pod in world.cache.pods.records.values()]
    status = {"allocation": {"devices": {"results": results}, "nodeSelector": PIN}, "reservedFor": users}
    world.change("ResourceClaim", "ours", status=status)
    (node,) = node_map(world.cache, None, DEVICES, "")["racks"][""]
    return node["gangs"], node["free"], node["unavailable"]


def test_the_devices_of_a_shared_claim_are_shown_once(world):
    world.add_nodes(1)
    world.add(device_class(), resource_slice("n1", gpus(4)))
    assert shown_after_a_gang_takes(world, "gpu-0", "gpu-1") == ({"test/a": 2}, 2, 0)


def test_a_gpu_of_which_a_part_is_in_use_is_not_free(world):
    def part(name, size):
        return device(name, consumesCounters=[{"counterSet": "gpu", "counters": {"memory": {"value": size}}}])

    counters = [{"name": "gpu", "counters": {"memory": {"value": "2"}}}]
    world.add_nodes(1)
    world.add(
        device_class(),
        resource_slice("n1", [part("all", "2"), part("a", "1"), part("b", "1")], sharedCounters=counters),
    )
    assert shown_after_a_gang_takes(world, "a") == ({"test/a": 1}, 1, 1)


@pytest.mark.parametrize(
    ("standing", "kept_off"),
    [
        (NodeStanding(), []),
        (NodeStanding(is_quarantined=True), ["", "a", "b"]),
        (NodeStanding(quarantined_for=frozenset({"a"}), suspected_by=frozenset({"b"})), ["a"]),
    ],
)
def test_a_node_is_quarantined_for_everyone_or_for_some_namespaces(standing, kept_off):
    assert [each for each in ("", "a", "b") if standing.is_quarantined_for(each)] == kept_off


def test_free_room_behind_a_taint_is_marked_unless_the_taint_is_soft_or_that_of_the_resource(world):
    for key, effect in (("repair", "NoSchedule"), ("slow", "PreferNoSchedule"), (GPU, "NoSchedule")):
        world.add_nodes(1, gpu=8, taints=[{"key": key, "effect": effect}])
    lines = [click.unstyle(each) for each in top._as_text(node_map(world.cache, None, None, ""), wide=False)]
    assert [each for each in lines if "taint" in each] == ["  taint repair: 8 of 8 free, for pods that tolerate it"]
