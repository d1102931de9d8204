"""A plan also asks where gangs fit outside their own turns. One whose profile is missing or fails harms no other."""

from dataclasses import replace

import pytest

from abreast.api.config import Config, Placement
from abreast.app.setup import load_setup
from abreast.placement.framework.profile import build_profiles
from abreast.placement.plugin import Plugin
from tests.builders import GPU
from tests.sick import CONSOLIDATING, scattered, stops_of
from tests.timed import running, submit
from tests.unit.placement.pending.streams import limited

_LOGGED = {"missing": "the operator has no profile missing", "failing": "the plugin Failing failed"}


class Failing(Plugin):
    def filter(self, snapshot, pod, state):
        raise ZeroDivisionError


def start(operator, config):
    settings = Placement.model_validate({"profiles": [{"name": "failing", "plugins": [{"name": "Failing"}]}]})
    rules = load_setup(Config.model_validate(config)).rules
    operator.start(config, rules=replace(rules, profiles=build_profiles(settings, [("Failing", Failing)])))


@pytest.fixture(params=_LOGGED)
def profile(request, cluster, caplog):
    """The name of a broken profile. The log may speak of that, and of no other error."""
    start(cluster.operator, {})
    yield request.param
    records = caplog.get_records("call")
    records[:] = [each for each in records if not each.message.startswith(_LOGGED[request.param])]


@pytest.mark.parametrize("has_its_spare", [True, False])
def test_a_running_gang_with_spares(cluster, profile, has_its_spare):
    cluster.add_nodes(2, gpu=8)
    ours = running(cluster, "ours", group={"spares": 1})
    spares = ours.status["spares"]
    ours.edit(profile=profile, spares=1 if has_its_spare else 2)
    cluster.add_nodes(1, gpu=8)

    running(cluster, "other", group={"preemptible": False})
    assert (ours.status["phase"], ours.status["spares"]) == ("Running", spares)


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
