"""Builds the planner's rules from the configuration, including plugins from other installed packages."""

from collections.abc import Iterator
from importlib.metadata import entry_points
from typing import TypeVar

from abreast.api.config import Config
from abreast.kube.errors import SetupError
from abreast.placement.framework.policies import build_policies, named_policies
from abreast.placement.framework.profile import build_profiles
from abreast.placement.inputs import Rules
from abreast.placement.plugin import Plugin, PluginError
from abreast.placement.policy import Policy

T = TypeVar("T")


def load_rules(config: Config) -> Rules:
    plugins = {
        each.name
        for profile in config.placement.profiles
        for each in (*profile.plugins, *(profile.reclaimed_plugins or ()))
    }
    policies = {name for names in named_policies(config.scheduling).values() for name in names}
    try:
        return Rules(
            config.scheduling,
            build_profiles(config.placement, installed_plugins("abreast.plugins", Plugin, plugins)),
            build_policies(config.scheduling, installed_plugins("abreast.policies", Policy, policies)),
            config.health,
        )
    except PluginError as error:
        raise SetupError(str(error)) from error


def installed_plugins(group: str, base: type[T], wanted: set[str]) -> Iterator[tuple[str, type[T]]]:
    """Yield the name and class of each plugin in an entry point group.

    Only the `wanted` plugins are imported, so a broken plugin that is not configured does no harm. For the others,
    `base` is yielded as the class.
    """
    for point in entry_points(group=group):
        try:
            plugin = point.load() if point.name in wanted else base
        except Exception as error:
            raise PluginError(f"the plugin {point.name} can't be imported from {point.value}: {error}") from error
        if not (isinstance(plugin, type) and issubclass(plugin, base)):
            raise PluginError(f"the plugin {point.name} ({point.value}) is no subclass of {base.__name__}")
        yield point.name, plugin
