"""A plan also asks where gangs fit outside their own turns. One whose profile is missing or fails harms no other."""

from dataclasses import replace

import numpy as np
import pytest

from abreast.api.config import Config, Placement
from abreast.app.setup import load_setup
from abreast.inquiry.overview import gang_details
from abreast.inquiry.subject import parse_subject
from abreast.inquiry.what_if import WhatIf
from abreast.inquiry.why import why
from abreast.placement.framework.profile import build_profiles
from abreast.placement.plugin import Limit, Plugin
from tests.builders import GPU, gang
from tests.e2e.api import eventually
from tests.sick import CONSOLIDATING, scattered, stops_of
from tests.timed import running, submit
from tests.unit.placement.pending.streams import limited
from tests.unit.world import Leader

_LOGGED = {
    "missing": "the operator has no profile missing",
    "failing": "the plugin Failing failed",
    "unusable": "the plugin Unusable failed",
}


class Failing(Plugin):
    def filter(self, snapshot, pod, state):
        raise ZeroDivisionError


class Unusable(Plugin):
    def filter(self, snapshot, pod, state):
        yield Limit(np.array([node.labels.get("slots") for node in snapshot.nodes.nodes]), "lack slots")


class WrongDomains(Plugin):
    def filter(self, snapshot, pod, state):
        yield Limit(snapshot.nodes.everywhere(), "are taken", one_in_each=np.array([1, 2, 3]))


class WrongCap(Plugin):
    def filter(self, snapshot, pod, state):
        yield Limit(snapshot.nodes.everywhere(), "are full", at_most=(snapshot.nodes.everywhere(), None))


_PLUGINS = {each.__name__: each for each in (Failing, Unusable, WrongDomains, WrongCap)}
_PROFILES = build_profiles(
    Placement.model_validate({"profiles": [{"name": name.lower(), "plugins": [{"name": name}]} for name in _PLUGINS]}),
    _PLUGINS.items(),
)


def start(operator, config):
    rules = load_setup(Config.model_validate(config)).rules
    operator.start(config, rules=replace(rules, profiles=_PROFILES))


@pytest.fixture(params=_LOGGED)
def profile(request, cluster, caplog):
    """The name of a broken profile. The log may speak of that, and of no other error."""
    start(cluster.operator, {})
    yield request.param
    records = caplog.get_records("call")
    records[:] = [each for each in records if not each.message.startswith(_LOGGED[request.param])]


@pytest.mark.parametrize("has_its_spare", [True, False])
def test_a_running_gang_with_spares(cluster, caplog, profile, has_its_spare):
    cluster.add_nodes(2, gpu=8)
    ours = running(cluster, "ours", group={"spares": 1})
    spares = ours.status["spares"]
    ours.edit(profile=profile, spares=1 if has_its_spare else 2)
    cluster.add_nodes(1, gpu=8)

    running(cluster, "other", group={"preemptible": False})
    assert (ours.status["phase"], ours.status["spares"]) == ("Running", spares)
    assert _LOGGED[profile] in caplog.text

    cluster.delete("Node", spares[0])
    eventually(lambda: "spares" not in ours.status)


def test_a_gang_that_could_be_moved(cluster, operator, profile):
    broken, sound = scattered(cluster, [2, 3])
    broken.edit(profile=profile)
    start(operator, CONSOLIDATING)

    running(cluster, "big")
    assert (stops_of(broken), stops_of(sound)) == ([], ["Moved"])


def test_a_gang_that_has_earmarked_a_limit(cluster, profile):
    cluster.add_nodes(6, gpu=8)
    cluster.own(limited("p", capability=32))
    cluster.own(limited("a", "p", deserved={GPU: 24}))
    cluster.own(limited("b", "p", deserved={GPU: 8}))
    cluster.own(limited("c", "p", reclaimable=False))
    running(cluster, "first", group={"queue": "a"})
    running(cluster, "second", 2, group={"queue": "c"})
    large = submit(cluster, "large", 2, group={"queue": "a"})
    cluster.wait(5)
    other = submit(cluster, "other", group={"queue": "b", "preemptible": False})
    other.wait_until("Waiting", "large is ahead of it")

    large.edit(profile=profile)
    other.edit(maxRuntimeSeconds=600)
    other.wait_until("Running")


@pytest.mark.parametrize("plugin", _PLUGINS)
@pytest.mark.parametrize("ask", [why, gang_details])
def test_why_names_the_failure(world, ask, plugin):
    world.rules = replace(world.rules, profiles=_PROFILES)
    world.add_nodes(1)
    world.add(*gang("a", 1, group={"profile": plugin.lower()}))
    world.record("a")
    live = WhatIf(world.cache, Leader(world).settle().gang_cache, world.now, {})

    assert f"the plugin {plugin} failed" in str(ask(live, parse_subject("a", "test")))
