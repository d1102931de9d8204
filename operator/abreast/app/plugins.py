"""Loads the code that the configuration names, with the plugins that other packages offer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points
from typing import TypeVar

from abreast import metrics
from abreast.api.config import Config
from abreast.app.tracing import start_tracing
from abreast.control.bind_plugin import BindPlugin
from abreast.control.term import Setup
from abreast.kube.errors import SetupError
from abreast.placement.plugin import Plugin, PluginError
from abreast.placement.policy import Policy, build_policies, named_policies
from abreast.placement.profile import Profile, build_profiles, refuse_repeats
from abreast.placement.session import Rules

T = TypeVar("T")


def load_setup(config: Config) -> Setup:
    rules, names = load_rules(config), config.scheduling.bind_plugins
    try:
        refuse_repeats("scheduling.bindPlugins repeats", names)
        installed = dict(_installed("abreast.binders", BindPlugin, set(names)))
    except PluginError as error:
        raise SetupError(str(error)) from error
    for name in (name for name in names if name not in installed):
        raise SetupError(f"scheduling.bindPlugins names {name}, which no installed package offers")
    timed = replace(rules, profiles={name: _timed(profile) for name, profile in rules.profiles.items()})
    return Setup(config, timed, [installed[name] for name in names], start_tracing() if config.tracing else None)


def _timed(profile: Profile) -> Profile:
    histogram = cache(metrics.PLUGIN_SECONDS.labels)
    return replace(profile, stopwatch=lambda plugin, step: histogram(plugin, step).time())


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
            build_profiles(config.placement, _installed("abreast.plugins", Plugin, plugins)),
            build_policies(config.scheduling, _installed("abreast.policies", Policy, policies)),
        )
    except PluginError as error:
        raise SetupError(str(error)) from error


def _installed(group: str, base: type[T], wanted: set[str]) -> Iterator[tuple[str, type[T]]]:
    """Only those that the configuration names are imported, so a broken one harms nobody who does not use it."""
    for point in entry_points(group=group):
        try:
            plugin = point.load() if point.name in wanted else base
        except Exception as error:
            raise PluginError(f"the plugin {point.name} can't be imported from {point.value}: {error}") from error
        if not (isinstance(plugin, type) and issubclass(plugin, base)):
            raise PluginError(f"the plugin {point.name} ({point.value}) is no subclass of {base.__name__}")
        yield point.name, plugin
