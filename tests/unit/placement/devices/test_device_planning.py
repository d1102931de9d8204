import pytest

from tests.builders import GPU, HOST, gang, on_label, pod
from tests.devices import (
    DRIVER,
    allocated,
    cel,
    choice,
    claim_template,
    device,
    device_class,
    first_available,
    gpus,
    own,
    request,
    resource_claim,
    resource_slice,
    shared,
)
from tests.unit.placement.devices.claiming import add, planned_claims
from tests.unit.world import Leader

ITS = f"device.attributes['{DRIVER}']"
NUMA = [device(name, {"numa": int(name[1])}) for name in ("a0", "b0", "c1")] + [device("d")]
BROKEN = {"key": "broken", "effect": "NoSchedule"}
TAINTED = [device("bad", taints=[BROKEN]), device("good"), device("noted", taints=[BROKEN | {"effect": "None"}])]
SAME, DISTINCT = ([{kind: f"{DRIVER}/numa"}] for kind in ("matchAttribute", "distinctAttribute"))


def in_use(name, *devices, pool="n1", **fields):
    results = [{"request": "gpu", "driver": DRIVER, "pool": pool, "device": each} | fields for each in devices]
    status = {"allocation": {"devices": {"results": results}}}
    return resource_claim(name, request(len(devices))) | {"status": status}


def rule(**selector):
    return {
        "kind": "DeviceTaintRule",
        "metadata": {"name": "rule"},
        "spec": {"deviceSelector": selector, "taint": BROKEN},
    }


def sliced(name, memory, **policy):
    capacity = {"value": memory} | ({"requestPolicy": policy} if policy else {})
    return device(name, capacity={"memory": capacity}, allowMultipleAllocations=True)


def memory(amount, count=1):
    return request(count, capacity={"requests": {"memory": amount}})


def set_up(world, *objects, nodes=1):
    world.add_nodes(nodes)
    world.add(device_class(), *objects)


def plan(world, size, *requests, name="g", **devices):
    add(world, claim_template(name, *requests, **devices), *gang(name, size, resourceClaims=own(name)))
    return world.plan()[name]


def devices_of(world, placement):
    """None if the gang is refused."""
    claims = {claim["metadata"]["name"]: claim for claim, _ in planned_claims(world, placement)}
    return " ".join(allocated(claims.values())).replace("n1/", "") if placement.assigned else None


def row(name, devices, size, requests, expected, *others, **claim):
    return pytest.param(devices, size, requests, expected, others, claim, id=name)


@pytest.mark.parametrize(
    ("devices", "size", "requests", "expected", "others", "claim"),
    [
        row("each member gets its count", gpus(4), 2, [request(2)], "gpu-0 gpu-1 gpu-2 gpu-3"),
        row("one device short", gpus(5), 3, [request(2)], None),
        row("a claim has at most 32 devices", gpus(40), 1, [request(20), request(20, name="more")], None),
        row("a selector narrows the class", gpus(3), 1, [request(1, f"{ITS}.index == 1")], "gpu-1"),
        row(
            "a request leaves what a later one needs",
            gpus(2),
            1,
            [request(), request(1, f"{ITS}.index == 1", name="last")],
            "gpu-0 gpu-1",
        ),
        row("a device in use is left", gpus(2), 1, [request()], "gpu-0", in_use("c", "gpu-1")),
        row("All", gpus(3), 1, [request("All", f"{ITS}.index > 0")], "gpu-1 gpu-2"),
        row("All needs one device", gpus(3), 1, [request("All", "false")], None),
        row("All with one in use", gpus(3), 1, [request("All")], None, in_use("c", "gpu-1")),
        row("All with one tainted", TAINTED, 1, [request("All")], None),
        row("All for two members", gpus(3), 2, [request("All")], None),
        row("the first available", gpus(2), 1, [first_available(choice(2), choice(1))], "gpu-0 gpu-1"),
        row("the second available", gpus(1), 1, [first_available(choice(2), choice(1))], "gpu-0"),
        row("each member's first", gpus(3), 2, [first_available(choice(2), choice(1))], "gpu-0 gpu-1 gpu-2"),
        row("none available", gpus(1), 1, [first_available(choice(3), choice(2))], None),
        row("a matching attribute", NUMA, 1, [request(2)], "a0 b0", constraints=SAME),
        row("too few match", NUMA, 1, [request(3)], None, constraints=SAME),
        row("a match across requests", NUMA, 1, [request(), request(name="b")], "a0 b0", constraints=SAME),
        row("a distinct attribute", NUMA, 1, [request(2)], "b0 c1", constraints=DISTINCT),
        row("too few are distinct", NUMA, 1, [request(3)], None, constraints=DISTINCT),
        row("a taint bars", TAINTED, 1, [request(2)], "good noted"),
        row("a taint leaves too few", TAINTED, 1, [request(3)], None),
        row("a toleration", TAINTED, 1, [request(3, tolerations=[BROKEN | {"operator": "Exists"}])], "bad good noted"),
        row("a rule for a device", gpus(2), 1, [request()], "gpu-0", rule(device="gpu-1")),
        row("a rule for a pool", gpus(2), 1, [request()], None, rule(pool="n1")),
        row("a rule for another driver", gpus(1), 1, [request()], "gpu-0", rule(driver="other")),
        row("a rule with CEL", gpus(2), 1, [request()], "gpu-0", rule(selectors=cel(f"{ITS}.index == 1"))),
        row("a rule that we can't evaluate", gpus(2), 1, [request()], None, rule(selectors=cel("unknown()"))),
        row(
            "a rule for a class that comes later",
            gpus(2),
            1,
            [request()],
            "gpu-0",
            rule(deviceClassName="odd"),
            device_class("odd", f"{ITS}.index == 1"),
        ),
        row("admin access takes nothing", gpus(1), 3, [request(adminAccess=True)], "", in_use("c", "gpu-0")),
        row("admin access needs its count", gpus(1), 1, [request(2, adminAccess=True)], None),
        row("an admin's device is free", gpus(1), 1, [request()], "gpu-0", in_use("c", "gpu-0", adminAccess=True)),
        row("members share a capacity", [sliced("a", "8Gi")], 2, [memory("4Gi")], "a a"),
        row("a capacity runs out", [sliced("a", "8Gi")], 3, [memory("3Gi")], None),
        row("no amount means all of it", [sliced("a", "8Gi")], 2, [request()], None),
        row("a default amount", [sliced("a", "8Gi", default="4Gi")], 2, [request()], "a a"),
        row("rounded to a value", [sliced("a", "8Gi", validValues=["1Gi", "4Gi"])], 3, [memory("2Gi")], None),
        row("rounded to a step", [sliced("a", "9", validRange={"min": "1", "step": "3"})], 3, [memory("2")], None),
        row("above the range", [sliced("a", "9", validRange={"min": "1", "max": "3"})], 1, [memory("4")], None),
        row("a count means different devices", [sliced("a", "8Gi")], 1, [memory("1Gi", 2)], None),
        row("a whole device must be large enough", [device("a", capacity={"memory": "1Gi"})], 1, [memory("2Gi")], None),
        row(
            "All leaves out a device that is too full",
            [sliced("a", "8Gi"), sliced("b", "8Gi")],
            1,
            [memory("4Gi", "All")],
            "b",
            in_use("c", "a", shareID="1", consumedCapacity={"memory": "6Gi"}),
        ),
        row("half a pool", gpus(1), 1, [request()], "gpu-0", resource_slice("n1", gpus(4), pool="z", of=2)),
        row(
            "All beside half a pool", gpus(1), 1, [request("All")], None, resource_slice("n1", gpus(4), pool="z", of=2)
        ),
        row("All, half a pool elsewhere", gpus(1), 1, [request("All")], "gpu-0", resource_slice("n2", gpus(4), of=2)),
        row(
            "All beside half a pool for all nodes",
            gpus(1),
            1,
            [request("All")],
            None,
            resource_slice(None, gpus(4), pool="z", of=2, allNodes=True),
        ),
    ],
)
def test_a_gang_on_one_node(world, devices, size, requests, expected, others, claim):
    set_up(world, resource_slice("n1", devices), *others)

    assert devices_of(world, plan(world, size, *requests, **claim)) == expected


def part(name, *halves):
    counters = {each: {"value": "1"} for each in halves}
    return device(name, {"halves": len(halves)}, consumesCounters=[{"counterSet": "gpu", "counters": counters}])


@pytest.mark.parametrize(
    ("used", "size", "halves", "expected"),
    [
        ([], 2, 1, "left right"),
        ([], 1, 2, "whole"),
        (["left"], 1, 1, "right"),
        (["left"], 1, 2, None),
        (["whole"], 1, 1, None),
    ],
)
def test_the_parts_of_a_gpu_share_its_counters(world, used, size, halves, expected):
    parts = [part("left", "low"), part("right", "high"), part("whole", "low", "high")]
    counters = [{"name": "gpu", "counters": {"low": {"value": "1"}, "high": {"value": "1"}}}]
    set_up(world, resource_slice("n1", parts, of=2), resource_slice("n1", [], name="c", of=2, sharedCounters=counters))
    world.add(*(in_use(each, each) for each in used))

    assert devices_of(world, plan(world, size, request(1, f"{ITS}.halves == {halves}"))) == expected


def test_only_the_newest_generation_counts_and_only_once_it_is_complete(world):
    def newer(name):
        body = resource_slice("n1", [device(name)], name=name, of=2)
        body["spec"]["pool"]["generation"] = 2
        return body

    set_up(world, resource_slice("n1", gpus(2)))
    assert devices_of(world, plan(world, 2)) == "gpu-0 gpu-1"

    world.add(newer("a"))
    assert not world.plan()["g"].assigned

    world.add(newer("b"))
    assert devices_of(world, world.plan()["g"]) == "a b"


def test_members_that_share_a_claim_go_where_its_devices_are(world):
    set_up(world, resource_slice("n1", gpus(1)), resource_slice("n2", gpus(2)), nodes=2)
    add(world, resource_claim("c", request(2)), *gang("g", 3, resourceClaims=shared("c")))

    placement = world.plan()["g"]

    assert set(placement.assigned.values()) == {"n2"}
    assert devices_of(world, placement) == "n2/gpu-0 n2/gpu-1"


def test_a_shared_claim_goes_to_a_node_with_room_for_all_its_members(world):
    world.add_nodes(1, cpu=1)
    world.add_nodes(1, cpu=3)
    world.add(device_class(), resource_slice("n1", gpus(1)), resource_slice("n2", gpus(1)))
    add(world, resource_claim("c"), *gang("g", 3, cpu=1, resourceClaims=shared("c")))

    assert devices_of(world, world.plan()["g"]) == "n2/gpu-0"


@pytest.mark.parametrize(("size", "expected"), [(2, "net/gpu-0 net/gpu-1"), (3, None)])
def test_devices_that_many_nodes_reach_are_given_once(world, size, expected):
    reach = {"nodeSelectorTerms": [on_label(HOST, "In", "n2", "n3", "n4")]}
    set_up(world, resource_slice(None, gpus(2), pool="net", nodeSelector=reach), nodes=4)

    placement = plan(world, size)

    assert devices_of(world, placement) == expected
    assert "n1" not in placement.assigned.values()


@pytest.mark.parametrize(("size", "expected"), [(3, ["n1", "n2", "n2"]), (4, [])])
def test_a_class_serves_an_extended_resource_beside_a_device_plugin(world, size, expected):
    world.add_nodes(1, gpu=2)
    world.add_nodes(1)
    world.add(device_class(extendedResourceName=GPU), resource_slice("n2", gpus(6)), in_use("c", "gpu-0", pool="n2"))
    world.add(*gang("g", size, gpu=2))

    assert sorted(world.plan()["g"].assigned.values()) == expected


def test_a_plain_pod_keeps_its_devices_until_its_claim_is_freed(world):
    set_up(world, resource_slice("n1", gpus(2)), in_use("c", "gpu-1"))
    world.add(pod("plain", nodeName="n1", resourceClaims=shared("c")))
    assert plan(world, 2).no_fit.reason == "NoRoom"

    world.delete("Pod", "plain")
    assert not world.plan()["g"].assigned

    world.change("ResourceClaim", "c", status={"allocation": None})
    assert devices_of(world, world.plan()["g"]) == "gpu-0 gpu-1"


def test_a_waiting_gang_is_planned_again_when_a_taint_rule_goes(world):
    set_up(world, resource_slice("n1", gpus(1)), rule(pool="n1"))
    plan(world, 1)
    leader = Leader(world).settle()
    assert not leader.placement("g").assigned

    world.delete("DeviceTaintRule", "rule")

    assert devices_of(world, leader.settle().placement("g")) == "gpu-0"


def test_a_selector_that_reads_what_a_device_lacks_is_named(world):
    set_up(world, resource_slice("n1", NUMA))

    assert f"{ITS}.numa == 0" in plan(world, 1, request(1, f"{ITS}.numa == 0")).no_fit.message


def test_a_selector_that_we_cannot_evaluate_gets_no_device_from_us(world):
    set_up(world, resource_slice("n1", gpus(1)))

    placement = plan(world, 1, request(1, "unknown()"))

    (member,) = world.cache.pods.by_uid.values()
    assert "the function unknown is not known" in member.shape.unmodelled
    assert not any(each.uses for each in placement.devices.values())
