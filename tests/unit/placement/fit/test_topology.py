from collections import Counter
from itertools import combinations, groupby

from hypothesis import given
from hypothesis import strategies as st

from tests.builders import gang, pod, pod_group
from tests.unit.world import World

INDEX = "batch.kubernetes.io/job-completion-index"


def add_racks(world, block, *sizes, zone="z"):
    """Rack names repeat from block to block."""
    for number, size in enumerate(sizes, 1):
        world.add_nodes(
            size, gpu=8, labels={"zone": zone, "block": block, "rack": f"r{number}", "id": f"{block}{number}"}
        )


def add_gang(world, size, minimum=None, rank_label=INDEX, **topology):
    """The pods' names and ages say nothing of their ranks."""
    world.add(pod_group("a", minimum or size, topology=topology))
    world.add(*(pod(f"p{size - rank}", "a", gpu=8, labels={rank_label: str(rank)}) for rank in reversed(range(size))))


def by_rank(world, label="id"):
    assigned = world.plan()["a"].assigned
    pods = sorted((world.cache.pods.by_uid[uid] for uid in assigned), key=lambda each: each.rank)
    return [world.objects["Node", assigned[each.uid]]["metadata"]["labels"][label] for each in pods]


def test_required_takes_the_tightest_domain_that_fits(world):
    add_racks(world, "a", 8, 3, 5, 6)
    world.add_nodes(4, gpu=8)
    add_gang(world, 4, required="id")
    assert by_rank(world) == ["a3"] * 4


def test_required_is_not_met_by_room_in_several_domains(world):
    add_racks(world, "a", 2, 3)
    add_gang(world, 4, required="id")
    refusal = world.plan()["a"].no_fit
    assert refusal.reason == "NeverFits"
    assert refusal.message.startswith(
        "3 of 4 members fit in the best domain, id=a2: after those, 3 nodes lack nvidia.com/gpu"
    )


def test_a_required_label_that_no_node_has_is_named(world):
    world.add_nodes(2, gpu=8)
    add_gang(world, 1, required="typo")
    assert "2 nodes lack the label typo" in world.plan()["a"].no_fit.message


def test_the_domain_is_chosen_with_room_for_the_surplus(world):
    add_racks(world, "a", 2, 4)
    add_gang(world, 4, minimum=2, required="id")
    assert by_rank(world) == ["a2"] * 4


def test_a_replacement_stays_in_the_gangs_domain(world):
    add_racks(world, "a", 2, 5)
    add_gang(world, 2, required="id")
    world.start("a")
    world.delete("Pod", "p1")
    world.change("Node", "n2", spec={"unschedulable": True})
    world.add(pod("new", "a", gpu=8))
    assert "5 nodes are outside the gang's domain id=a1" in world.plan()["a"].no_fit.message


def test_preferred_takes_one_rack_if_one_will_do(world):
    add_racks(world, "a", 2, 2)
    add_racks(world, "b", 9, 5)
    add_gang(world, 4, preferred=["block", "rack"])
    assert by_rank(world) == ["b2"] * 4


def test_preferred_stays_in_one_block_before_it_saves_racks(world):
    add_racks(world, "a", 2, 2, 2)
    add_racks(world, "b", 5)
    add_gang(world, 6, preferred=["block", "rack"])
    assert by_rank(world) == ["a1", "a1", "a2", "a2", "a3", "a3"]


def test_preferred_ends_with_the_tightest_rack_and_gives_way_when_it_must(world):
    add_racks(world, "a", 6, 5, 2)
    add_gang(world, 8, rank_label="example.com/rank", preferred=["rack"])
    assert by_rank(world) == ["a1"] * 6 + ["a3"] * 2

    world.add_nodes(1, gpu=8)
    world.add(*gang("b", 6, gpu=8, group={"topology": {"preferred": ["rack"]}}))
    assert len(world.plan()["b"].assigned) == 6


def test_a_stateful_sets_ordinals_are_ranks(world):
    add_racks(world, "a", 2, 2)
    world.add(pod_group("a", 4, topology={"preferred": ["rack"]}))
    for name, ordinal in zip("wxyz", "0213", strict=True):
        world.add(pod(name, "a", gpu=8, labels={"apps.kubernetes.io/pod-index": ordinal}))
    first, second, third, fourth = by_rank(world)
    assert first == second != third == fourth


def test_a_launcher_joins_its_workers(world):
    add_racks(world, "a", 1, 3)
    world.add(pod_group("a", 4, topology={"preferred": ["rack"]}), pod("launcher", "a", cpu=1))
    world.add(*(pod(f"w{n}", "a", gpu=8) for n in range(3)))
    assert "n1" not in world.plan()["a"].assigned.values()


def test_each_segment_shares_a_rack(world):
    add_racks(world, "a", 3, 9, 6)
    add_gang(world, 14, segment={"size": 4, "key": "id"})
    racks = by_rank(world)
    assert [len(set(racks[start : start + 4])) for start in range(0, 14, 4)] == [1] * 4


def test_room_that_makes_no_whole_segment_is_no_room(world):
    add_racks(world, "a", 3, 3, 5)
    add_gang(world, 8, segment={"size": 4, "key": "id"})
    refusal = world.plan()["a"].no_fit
    assert refusal.reason == "NeverFits"
    assert refusal.message.startswith(
        "4 of 8 members fit: after those, no domain of id has room for a whole segment of 4"
    )


racks = st.lists(st.integers(1, 6), min_size=1, max_size=6)


@given(racks, st.data())
def test_preferred_uses_the_fewest_racks_and_keeps_ranks_together(sizes, data):
    world, size = World(), data.draw(st.integers(1, sum(sizes)))
    add_racks(world, "a", *sizes)
    add_gang(world, size, preferred=["rack"])
    placed = by_rank(world)

    fewest = min(n for n in range(1, len(sizes) + 1) if any(sum(some) >= size for some in combinations(sizes, n)))
    assert len(placed) == size
    assert len(set(placed)) == len(list(groupby(placed))) == fewest


@given(racks, racks, st.integers(1, 4), st.integers(1, 16))
def test_segments_in_a_required_block_are_placed_exactly_when_they_fit(first, second, length, size):
    world = World()
    add_racks(world, "a", *first)
    add_racks(world, "b", *second)
    add_gang(world, size, required="block", preferred=["rack"], segment={"size": length, "key": "id"})
    placed = by_rank(world)

    def takes(block):
        whole, rest = divmod(size, length)
        rests = [[slot - rest * (index == at) for index, slot in enumerate(block)] for at in range(len(block))]
        return any(min(slots) >= 0 and sum(slot // length for slot in slots) >= whole for slots in rests)

    assert bool(placed) == (takes(first) or takes(second))
    assert len({rack[0] for rack in placed}) <= 1
    assert all(len(set(placed[start : start + length])) == 1 for start in range(0, len(placed), length))
    assert max(Counter(world.plan()["a"].assigned.values()).values(), default=1) == 1
