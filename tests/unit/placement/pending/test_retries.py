"""Every gang of a long backlog that an event has woken is retried in the end, and few others are."""

from datetime import timedelta

import pytest

from abreast.api.objects import timestamp
from abreast.api.podgroup import PastStop
from abreast.gang.status import PlanResult, build_status
from abreast.placement.pending import retries
from tests.builders import GPU, gang, pod, queue
from tests.settings import examples
from tests.unit.placement.pending.lab import Lab
from tests.unit.placement.pending.leading import come_to_rest
from tests.unit.world import Leader


def reservation(world, node, selector, start, end):
    times = {name: timestamp(world.now + timedelta(seconds=n)) for name, n in (("start", start), ("end", end))}
    spec = times | {"nodeSelector": selector}
    return {"kind": "NodeReservation", "metadata": {"name": "course"}, "spec": spec, "status": {"nodes": [node]}}


@pytest.mark.parametrize("changed", ["blue", "lab"])
def test_the_gangs_of_a_changed_queue_do_not_wait_for_the_retries_of_the_others(world, changed):
    world.add_nodes(1, gpu=8, cpu=200)
    world.add(queue("red"), queue("lab"), queue("blue", parent="lab"), pod("busy", gpu=8, nodeName="n1"))
    for number in range(150):
        world.add(*gang(f"g{number:03}", 1, gpu=8, cpu=f"{number + 1}m", group={"queue": "red"}))
    world.add(*gang("last", 1, gpu=8, group={"queue": "blue"}))
    come_to_rest(leader := Leader(world, effort=20))
    world.change("Queue", changed, spec={"state": "Closed"})
    assert leader.settle().placement("last").no_fit.reason == "QueueClosed"
    world.change("Queue", changed, spec={"state": "Open"})
    assert leader.settle().placement("last").no_fit.reason == "NoRoom"


@pytest.mark.parametrize("word", ["window", "course"])
def test_no_waiting_gang_blames_a_window_that_has_opened_or_a_reservation_that_has_ended(world, word):
    world.schedule(revocableZones=[{"name": "night", "window": "00:10-06:00"}])
    labels = {"abreast.dev/revocable-zone": "night"} if word == "window" else {"kept": "yes"}
    world.add_nodes(1, gpu=8, cpu=200, labels=labels)
    world.add(pod("busy", gpu=8, nodeName="n1"))
    if word == "course":
        world.add(reservation(world, "n1", labels, -5, 600))
    names = [f"g{number:03}" for number in range(150)]
    for number, name in enumerate(names):
        world.add(*gang(name, 1, gpu=8, cpu=f"{number + 1}m", group={"revocable": True}))
    come_to_rest(leader := Leader(world, effort=20))
    assert all(word in leader.placement(name).no_fit.message for name in names)
    world.wait(600)
    come_to_rest(leader)
    assert not any(word in leader.placement(name).no_fit.message for name in names)


def test_a_reservation_for_next_month_retries_no_gang_that_lacks_only_room(world):
    world.add_nodes(1, gpu=8, cpu=200)
    world.add_nodes(1, labels={"pool": "cpu"})
    world.add(pod("busy", gpu=8, nodeName="n1"))
    for number in range(150):
        world.add(*gang(f"g{number:03}", 1, gpu=8, cpu=f"{number + 1}m"))
    come_to_rest(leader := Leader(world, effort=20))
    world.add(reservation(world, "n2", {"pool": "cpu"}, 30 * 86400, 31 * 86400))
    assert set().union(*(leader.turn() for _ in range(3))) == {"g000"}


def test_a_left_out_gang_goes_by_the_time_slices_that_its_queue_has_got(world):
    world.add_nodes(1, gpu=8, cpu=200)
    world.add(queue("red", capability={GPU: 4}))
    world.run("running", 1, gpu=4, group={"queue": "red"})
    for number in range(150):
        world.add(*gang(name := f"g{number:03}", 1, gpu=4, cpu=f"{number + 1}m", group={"queue": "red"}))
        status = build_status(world.assess(name), PlanResult(), world.now)
        status.stops = [PastStop(reason="Preempted", message="x", at=world.now, ran_seconds=9000)]
        world.write_status(name, status)
    come_to_rest(leader := Leader(world, effort=20))
    world.change("Queue", "red", spec={"timeSliceSeconds": 3600})
    come_to_rest(leader)
    assert {each.gang.sliced_at for each in leader.gang_cache._queue.left_out()} == {world.now}


def test_a_standby_forgets_a_namespace_that_has_gone(world):
    world.add({"kind": "Namespace", "metadata": {"name": "brief"}})
    world.delete("Namespace", "brief")
    assert not world.cache.occupancy.take_events().namespaces


class TimedLab(Lab):
    """Gangs are protected for a while, and some accept a zone with a window."""

    def submit(self, **options):
        name = super().submit(**options)
        spec = {"minRuntimeSeconds": self.random.choice([0, 100, 300]), "revocable": self.random.random() < 0.7}
        self.world.change("PodGroup", name, spec=spec)
        return name


@pytest.mark.usefixtures("any_length")
@pytest.mark.parametrize("seed", range(examples(10)))
def test_after_a_deadline_no_gang_of_the_backlog_would_start_or_evict_if_it_had_a_turn(seed, monkeypatch):
    monkeypatch.setattr(retries.Retries, "_of_round", lambda *_: [])  # it would hide a missed gang
    lab = TimedLab(seed, with_jobs=seed % 4 > 1)
    world = lab.world
    world.schedule(drain=not seed % 2, revocableZones=[{"name": "z", "window": "00:04-12:00"}])
    world.add_nodes(1, gpu=8, labels={"model": "a", "zone": "a", "abreast.dev/revocable-zone": "z"})
    world.add_nodes(1, gpu=8, labels={"model": "b", "zone": "b", "kept": "yes"})
    world.add(reservation(world, "n8", {"kept": "yes"}, -5, 350))
    for _ in range(10):
        lab.submit()
    leader = Leader(world, effort=4)
    for _ in range(8):
        lab.change()
        lab.play(leader)
        world.wait(60)
        lab.play(leader)
        left_out = {key.name for key in leader.gang_cache.states if leader.gang_cache.is_unschedulable(key)}
        leader.gang_cache._queue.activate_all()
        assert left_out.isdisjoint(lab.play(leader)[:1])
