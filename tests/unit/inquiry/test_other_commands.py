"""The commands that need too few tests for a file each."""

import subprocess
import sys
from datetime import timedelta

import pytest

from abreast.api.objects import timestamp
from abreast.inquiry import booking
from abreast.inquiry.doctor import judge_version
from tests.builders import gang, pod_group, queue
from tests.unit.world import what_if


def test_list_names_failed_gangs_and_puts_no_start_in_the_past(world, abreast):
    estimate = {"restsOn": "Guesses", "waitsFor": "a"}
    for name, hours in (("late", -1), ("soon", 1)):
        start = timestamp(world.now + timedelta(hours=hours))
        world.add(pod_group(name, 1) | {"status": {"phase": "Waiting", "estimatedStart": start, "estimate": estimate}})
    world.add(pod_group("short", 1) | {"status": {"phase": "Failed"}})

    _, late, soon, footer = abreast("list").splitlines()
    assert ("~now" in late, "in ~1h" in soon) == (True, True)
    assert footer.startswith("1 gang has failed: short.")
    assert list(abreast("list", "-o", "json")) == ["gangs"]


def test_list_suggests_a_queue_for_a_misspelt_one(world, abreast):
    world.add(pod_group("a", 1, queue="vision"))

    assert abreast("list", "--queue", "vison").endswith("in the queue vison here; did you mean vision?\n")
    assert abreast("list", "--queue", "speech").endswith("in the queue speech here; try -A.\n")


def test_a_reservation_warns_if_it_takes_every_node_or_is_for_a_closed_queue(world):
    world.add_nodes(2)
    world.add(queue("q", state="Closed"))
    body = booking.manifest("all", world.now, world.now + timedelta(hours=1), "", None, ["q"])
    cluster = what_if(world)
    cluster.cache.node_reservations.is_listed = True
    assert booking.check(cluster, body)[1] == [
        "it takes every node of the cluster, since it has neither --selector nor --count",
        "the queue q is closed",
    ]


@pytest.mark.parametrize(
    ("version", "result"), [("v1.29.9", "failed"), ("v1.30.0-eks-1", "ok"), ("v1.37.0", "warning")]
)
def test_doctor_judges_the_servers_version(version, result):
    assert judge_version(version).result == result


def test_help_and_completion_load_no_heavy_library():
    code = "import sys, abreast.cli; print({'numpy', 'pydantic', 'kubernetes', 'aiohttp', 'rich'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_list_does_not_say_that_a_preemptor_starts_now(world, abreast):
    world.add_nodes(1, gpu=8)
    world.run("low", 1, gpu=8)
    world.add(*gang("high", 1, gpu=8, priority=5))
    world.record("high")
    assert "soon" in next(line for line in abreast("list").splitlines() if line.startswith("high")).split()


def test_queues_says_why_the_default_queue_shows_no_share(world, abreast):
    world.add_nodes(1)
    world.run("a", 1, cpu=1)
    assert "create a Queue" not in abreast("queues")
    world.add(queue("other"))
    assert "default: it has a share by weight too; create a Queue" in abreast("queues")
