"""The framework, and the plugin in the manual."""

import sys

import numpy as np
import pytest
import yaml

from abreast.api.config import Config
from abreast.app.plugins import load_rules
from abreast.kube.errors import SetupError
from abreast.placement.plugin import Plugin, PluginError
from abreast.placement.plugins import BUILT_IN
from tests.builders import gang
from tests.manual import ROOT, code_block

PAGE = (ROOT / "docs" / "plugins.md").read_text()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip would."""

    def package(source, entry_point, group="abreast.plugins"):
        (tmp_path / "cool_racks.py").write_text(source)
        (info := tmp_path / "cool_racks-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: cool-racks\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[{group}]\n{entry_point}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield package
    sys.modules.pop("cool_racks", None)


def test_the_manuals_plugin_is_found_and_filters_and_scores(world, install):
    heading, entry_point = code_block("plugins", "toml").strip().splitlines()
    assert heading == '[project.entry-points."abreast.plugins"]'
    install(code_block("plugins", "python"), entry_point.replace('"', ""))
    world.rules = load_rules(Config.model_validate(yaml.safe_load(code_block("plugins", "yaml"))["config"]))
    for degrees in (40, 30, 20):
        world.add_nodes(1, gpu=8, labels={"example.com/celsius": str(degrees)})
    world.add(*gang("a", 1, gpu=8), *gang("b", 2, gpu=8))

    assert list(world.plan()["a"].assigned.values()) == ["n3"]
    assert "1 is too hot" in world.plan()["b"].no_fit.message


def test_the_manuals_policy_puts_small_gangs_first(world, install):
    install(code_block("queues", "python"), "SmallFirst = cool_racks:SmallFirst", "abreast.policies")
    world.rules = load_rules(Config.model_validate({"scheduling": {"gangOrder": ["Priority", "SmallFirst", "Age"]}}))
    world.add_nodes(1, gpu=8)
    world.add(*gang("a", 1, gpu=8))
    world.wait(1)
    world.add(*gang("small", 1, gpu=4))

    assert {name for name, placement in world.plan().items() if placement.assigned} == {"small"}


def test_an_installed_policy_orders_the_gangs(world, install):
    source = "from abreast.placement.policy import Policy\nclass Longest(Policy):\n"
    source += "    def gang_key(self, gang, context): return -len(gang.key.name)"
    install(source, "Longest = cool_racks:Longest", "abreast.policies")
    world.rules = load_rules(Config.model_validate({"scheduling": {"gangOrder": ["Longest"]}}))
    world.add_nodes(1, gpu=8)
    world.add(*gang("a", 1, gpu=8), *gang("later", 1, gpu=8))

    assert {name for name, placement in world.plan().items() if placement.assigned} == {"later"}


@pytest.mark.parametrize(
    ("source", "entry_point", "cause"),
    [
        (
            "raise ImportError('no torch')",
            "Mine = cool_racks:Mine",
            "Mine can't be imported from cool_racks:Mine: no torch",
        ),
        ("Mine = 1", "Mine = cool_racks:Mine", "no subclass of Plugin"),
        ("", "Repeat = cool_racks:Mine", "two installed plugins are named Repeat"),
    ],
)
def test_a_broken_package_gives_a_clear_error(install, source, entry_point, cause):
    install(source, entry_point)
    with pytest.raises(SetupError, match=cause):
        load_rules(Config.model_validate({"placement": {"profiles": [{"name": "p", "plugins": [{"name": "Mine"}]}]}}))


@pytest.mark.parametrize(
    ("plugins", "cause"),
    [
        ([{"name": "Packing"}], "unknown plugin Packing; there are BalancedAllocation, "),
        ([{"name": "Repeat"}, {"name": "Repeat"}], "the profile default repeats the plugin Repeat"),
        ([{"name": "MostAllocated", "args": {"resource": {}}}], "MostAllocated wrong args: resource: Extra"),
        ([{"name": "RequestedToCapacityRatio", "args": {"shape": [[50, 1], [20, 2]]}}], "must rise"),
    ],
)
def test_a_wrong_profile_gives_a_clear_error(world, plugins, cause):
    with pytest.raises(PluginError, match=cause):
        world.configure(*plugins)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda: np.array([101]), "the plugin Mine scored n1 101, outside 0 to 100"),
        (lambda: np.array([-1]), "scored n1 -1, outside"),
        (lambda: np.array([np.nan]), "scored n1 nan, outside"),
        (lambda: 1 / 0, "the plugin Mine failed: ZeroDivisionError"),
    ],
)
def test_a_faulty_score_fails_only_the_gangs_that_use_it(world, answer, cause):
    class Mine(Plugin):
        def score(self, *_):
            return answer()

    world.configure(profiles=[{"name": "mine", "plugins": [{"name": "Mine"}]}], extra=[("Mine", Mine)])
    world.add_nodes(1)
    world.add(*gang("a", 1, group={"profile": "mine"}), *gang("b", 1))

    assert cause in world.plan()["a"].no_fit.message
    assert world.plan()["b"].assigned


def test_no_profile_turns_a_hard_constraint_off(world):
    world.configure({"name": "Repeat"})
    world.add_nodes(1, taints=[{"key": "k", "effect": "NoSchedule"}])
    world.add(*gang("a", 1))
    assert not world.plan()["a"].assigned


def test_the_manual_lists_every_built_in_plugin():
    assert [name for name in BUILT_IN if f"`{name}`" not in PAGE] == []
