"""Random clusters and gangs. The checks work from the drawn numbers, and share nothing with the planner."""

from collections import Counter

from hypothesis import event, given
from hypothesis import strategies as st

from tests.builders import pod, pod_group
from tests.unit.world import World

zones = st.sampled_from("ab")
nodes = st.fixed_dictionaries(
    {
        "cpu": st.integers(1, 16),
        "gpu": st.integers(0, 8),
        "pods": st.integers(1, 6),
        "zone": zones,
        "tainted": st.booleans(),
    }
)
shapes = st.fixed_dictionaries(
    {
        "cpu": st.integers(0, 4),
        "gpu": st.sampled_from([0, 0, 1, 4]),
        "zone": st.none() | zones,
        "tolerant": st.booleans(),
        "count": st.integers(1, 4),
    }
)
gangs = st.fixed_dictionaries(
    {
        "shapes": st.lists(shapes, min_size=1, max_size=3),
        "surplus": st.integers(0, 2),
        "priority": st.integers(0, 2),
    }
)
running = st.lists(st.tuples(st.integers(0, 7), st.integers(1, 6)), max_size=6)


def allows(node, shape):
    return shape["zone"] in (None, node["zone"]) and (shape["tolerant"] or not node["tainted"])


def build(node_specs, plain, gang_specs):
    world, free, members = World(), {}, {}
    for spec in node_specs:
        taints = [{"key": "k", "effect": "NoSchedule"}] * spec["tainted"]
        room = {key: spec[key] for key in ("cpu", "gpu", "pods")}
        (name,) = world.add_nodes(1, labels={"zone": spec["zone"]}, taints=taints, **room)
        free[name] = dict(spec)
    for number, (index, cpu) in enumerate(plain):
        name = f"n{index % len(node_specs) + 1}"
        world.add(pod(f"plain-{number}", cpu=cpu, nodeName=name))
        free[name]["cpu"] -= cpu
        free[name]["pods"] -= 1
    for number, spec in enumerate(gang_specs):
        size = sum(shape["count"] for shape in spec["shapes"])
        spec["minimum"] = max(size - spec["surplus"], 1)
        world.add(pod_group(f"g{number}", spec["minimum"], minRoleMember={"0": 1}))
        for role, shape in enumerate(spec["shapes"]):
            for index in range(shape["count"]):
                members[name := f"g{number}-{role}-{index}"] = shape | {"role": role, "pods": 1}
                options = {
                    "labels": {"abreast.dev/role": str(role)},
                    "nodeSelector": {"zone": shape["zone"]} if shape["zone"] else {},
                    "tolerations": [{"operator": "Exists"}] * shape["tolerant"],
                }
                world.add(
                    pod(
                        name,
                        f"g{number}",
                        cpu=shape["cpu"],
                        gpu=shape["gpu"],
                        priority=spec["priority"],
                        **options,
                    )
                )
    return world, free, members


@given(st.lists(nodes, min_size=1, max_size=8), running, st.lists(gangs, min_size=1, max_size=5))
def test_no_plan_is_partial_and_no_node_is_overfilled(node_specs, plain, gang_specs):
    world, free, members = build(node_specs, plain, gang_specs)
    placements = world.plan()

    assert len(placements) == len(gang_specs)
    taken = Counter()
    for name, placement in placements.items():
        placed = world.nodes_of(placement)
        event("placed" if placed else "refused")
        if placed:
            assert len(placed) >= gang_specs[int(name[1:])]["minimum"]
            assert any(members[member]["role"] == 0 for member in placed)
        else:
            assert " members fit: " in placement.no_fit.message
        for member, node in placed.items():
            assert allows(free[node], members[member])
            taken.update({(node, key): members[member][key] for key in ("cpu", "gpu", "pods")})
    assert all(amount <= free[node][key] for (node, key), amount in taken.items() if amount)


@given(st.lists(nodes, min_size=1, max_size=8), running, shapes)
def test_a_gang_of_one_shape_is_placed_exactly_when_it_fits(node_specs, plain, shape):
    world, free, _ = build(node_specs, plain, [{"shapes": [shape], "surplus": 0, "priority": 0}])
    wanted = shape | {"pods": 1}
    room = sum(
        min(max(node[key], 0) // wanted[key] for key in ("cpu", "gpu", "pods") if wanted[key])
        for node in free.values()
        if allows(node, shape)
    )
    assert bool(world.plan()["g0"].assigned) == (room >= shape["count"])


@given(st.lists(nodes, min_size=1, max_size=8), running, st.lists(gangs, min_size=1, max_size=5))
def test_a_plan_that_is_recorded_and_held_passes_its_own_verification(node_specs, plain, gang_specs):
    world, _, _ = build(node_specs, plain, gang_specs)
    held = {}
    for name in list(world.plan()):
        if placed := world.nodes_of(world.plan()[name]):
            world.record(name)
            held[name] = placed
            for member, node in placed.items():
                world.change("Pod", member, status={"nominatedNodeName": node})

    verified = world.plan()
    assert {name: world.nodes_of(verified[name]) for name in held} == held
