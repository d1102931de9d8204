"""Direct binding runs each phase for all members, and unreserves those that it does not bind."""

import asyncio

import pytest

from abreast.control.bind_plugin import BindPlugin
from tests.builders import (
    claim,
    gang,
    mounting,
    pod,
    pod_group,
    storage_class,
)
from tests.e2e.api import eventually
from tests.virtual.client import is_canary, is_hold, is_release


@pytest.fixture
def way():
    return "direct"


@pytest.fixture
def spy(operator):
    class Spy(BindPlugin):
        calls, fails_in = [], None

    def hook(name):
        async def call(self, binding):
            Spy.calls.append((name, binding.pod.name))
            if Spy.fails_in == (name, binding.pod.name):
                raise ValueError("no licence")

        return call

    for name in ("reserve", "unreserve", "pre_bind", "bind", "post_bind"):
        setattr(Spy, name, hook(name))
    operator.start(bind_plugins=[Spy])
    return Spy


def phases(spy):
    return [name for name, _ in spy.calls]


def test_each_phase_is_done_for_all_members_before_the_next(cluster, operator, spy):
    cluster.add_nodes(1)
    cluster.submit(gang("a", 2)).wait_until("Running")
    assert phases(spy) == [name for name in ("reserve", "pre_bind", "bind", "post_bind") for _ in range(2)]
    assert not any(is_hold(each) or is_canary(each) for each in operator.client.writes)


def test_a_failure_before_the_binding_unreserves_every_member(cluster, spy):
    spy.fails_in = "pre_bind", "a-1"
    cluster.add_nodes(1)
    a = cluster.submit(gang("a", 2))
    assert "the plugin Spy failed in pre_bind for a-1" in a.wait_for_event("ReleaseRefused")["message"]
    assert (phases(spy)[:6], a.nodes) == (["reserve"] * 2 + ["pre_bind"] * 2 + ["unreserve"] * 2, [])


def test_a_failure_after_the_binding_harms_nothing(cluster, spy):
    spy.fails_in = "post_bind", "a-0"
    cluster.add_nodes(1)
    cluster.submit(gang("a", 2)).wait_until("Running")
    assert "unreserve" not in phases(spy)


def test_a_plugin_that_hangs_is_given_up_on(cluster, operator):
    class Hangs(BindPlugin):
        async def reserve(self, binding):
            await asyncio.Event().wait()

    operator.start(bind_plugins=[Hangs])
    cluster.add_nodes(1)
    a = cluster.submit(gang("a", 1))
    cluster.wait(60)
    assert "TimeoutError" in a.wait_for_event("ReleaseRefused")["message"]


@pytest.mark.parametrize("give_up", [lambda a: a.edit(suspend=True), lambda a: a._cluster.delete("PodGroup", "a")])
def test_members_that_wait_for_a_volume_are_reserved_once_and_unreserved_if_their_gang_gives_up(cluster, spy, give_up):
    cluster.add_nodes(1)
    cluster.own(storage_class("slow", "slow.example.com"))
    cluster.create(claim("data", "slow"))
    a = cluster.submit([pod_group("a", 2), pod("a-0", "a"), pod("a-1", "a", volumes=mounting("data"))])
    a.wait_until("Waiting", "waits for the claim data")
    assert (phases(spy), a.nodes) == (["reserve"] * 2, [])
    notes = cluster.get("PersistentVolumeClaim", "data")["metadata"]["annotations"]
    assert notes == {"volume.kubernetes.io/selected-node": "n1"}

    give_up(a)
    eventually(lambda: phases(spy)[2:] == ["unreserve"] * 2)


def test_a_binding_that_fails_and_will_be_tried_again_is_unreserved_first(cluster, operator, spy):
    cluster.add_nodes(1)
    with operator.client.failing(500, is_release):
        cluster.submit(gang("a", 1))
        eventually(lambda: len(spy.calls) > 4)
    assert phases(spy)[:5] == ["reserve", "pre_bind", "bind", "unreserve", "reserve"]
