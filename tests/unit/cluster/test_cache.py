from collections import Counter
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from abreast.api.names import RESERVED_NODE_ANNOTATION
from abreast.api.objects import Key
from abreast.api.slot import Slot
from abreast.cluster.cache import Cache
from tests.builders import GPU, gang, job, pod, template
from tests.unit.world import Leader, World, merged


def test_an_older_version_does_not_replace_a_newer_one(world):
    world.add(pod("a"))
    old = world.objects["Pod", "a"]
    world.change("Pod", "a", spec={"nodeName": "n1"})
    world.cache.pods.put(old)
    assert world.cache.pods.records[Key("test", "a")].node == "n1"


def test_a_late_answer_or_list_does_not_bring_back_a_deleted_object(world):
    world.add(pod("a"))
    late = merged(world.objects["Pod", "a"], {"metadata": {"resourceVersion": "99"}})
    world.delete("Pod", "a")
    world.cache.pods.update(late)
    world.cache.pods.put(late)
    assert not world.cache.pods.records


def test_a_list_removes_what_went_during_a_gap_and_keeps_what_came_after_it(world):
    world.add_nodes(1, gpu=8)
    world.add(*gang("gone", 1, gpu=8))
    world.record("gone")
    listed_at = world.cache.groups.records[Key("test", "gone")].version
    world.add(*gang("new", 1, gpu=8))
    assert not world.plan()["new"].assigned

    world.cache.groups.retain(set(), listed_at)
    assert world.plan()["new"].assigned


def test_a_gang_sees_its_owners_newest_version_even_if_nothing_that_we_read_changed(world):
    world.add(job("a", 1, template("a")), gang("a", 1)[0])
    world.add(pod("a-0", "a"), owner="a")
    world.change("Job", "a", status={"ready": 1})

    seen = world.cache.gangs.get(Key("test", "a"))
    assert seen.workload_of(seen.members[0]).version == int(world.objects["Job", "a"]["metadata"]["resourceVersion"])


def test_the_watch_confirms_a_binding_to_the_meter_and_wakes_no_gang(world):
    world.add_nodes(1)
    world.add(*gang("a", 1, cpu=1, schedulerName="abreast", schedulingGates=[]))
    world.cache.usage.meter.start()
    pods, meter = world.cache.pods, world.cache.usage.meter
    member = pods.records[Key("test", "a-0")]
    pods.assume(member, lambda: replace(member, node="n1", pin="n1", annotated=True))
    leader = Leader(world).settle()
    assert not meter.charges

    notes = {RESERVED_NODE_ANNOTATION: "n1"}
    world.change("Pod", "a-0", metadata={"annotations": notes}, spec={"nodeName": "n1"})
    assert (meter.charges.total(), leader.changed) == (1, set())


def test_a_malformed_object_is_set_aside_until_it_is_mended(world):
    world.add(pod("bad", cpu="lots"), pod("good", cpu=1))
    assert [key.name for key in world.cache.pods.records] == ["good"]
    assert "'lots' is not a quantity" in world.cache.pods.malformed[Key("test", "bad")][1]


changes = st.tuples(
    st.sampled_from(["hold", "bind", "finish", "delete", "record", "assume", "snapshot"]),
    st.sampled_from(["a-0", "a-1", "b-0", "plain"]),
    st.sampled_from(["n1", "n2"]),
)


@given(st.lists(changes, max_size=25))
def test_a_snapshot_that_was_kept_up_to_date_equals_a_fresh_one(history):
    world = World()
    world.add_nodes(2, gpu=8)
    world.add(*gang("a", 2, gpu=4), *gang("b", 1, gpu=2), pod("plain", cpu=1))
    for verb, name, node in history:
        if ("Pod", name) not in world.objects:
            continue
        if verb == "hold":
            world.change("Pod", name, status={"nominatedNodeName": node})
        elif verb == "bind":
            world.release(name, node)
        elif verb == "finish":
            world.change("Pod", name, status={"phase": "Failed"})
        elif verb == "delete":
            world.delete("Pod", name)
        elif verb == "record":
            world.record("a")
        elif verb == "assume":
            b = Key("test", "b")
            members = world.cache.gangs.pods_of(b)
            nodes = {each.uid: node for each in members}
            world.cache.occupancy.promise(b, members, nodes, Counter(Slot(node, each.requests) for each in members))
        else:
            world.cache.snapshot()
    world.cache.occupancy.forget_promises()

    fresh = Cache()
    for (kind, _), body in world.objects.items():
        {"Pod": fresh.pods, "Node": fresh.nodes, "PodGroup": fresh.groups}[kind].put(body)
    assert world.cache.snapshot().used.tolist() == fresh.snapshot().used.tolist()


def test_room_that_was_promised_to_a_spare_is_forgotten_with_the_lead(world):
    world.add_nodes(1, gpu=8)
    occupancy, key = world.cache.occupancy, Key("test", "a")
    occupancy.promise(key, (), {}, Counter({Slot("n1", ((GPU, 8),)): 1}))
    assert occupancy.ledger.charged(key)
    occupancy.forget_promises()
    assert not occupancy.ledger.charged(key)
