"""Finds the placement plugins that other packages offer."""

from collections.abc import Iterator
from importlib.metadata import entry_points

from abreast.api.config import Placement
from abreast.kube.errors import SetupError
from abreast.placement.plugin import Plugin, PluginError
from abreast.placement.profile import Profile, build_profiles

ENTRY_POINTS = "abreast.plugins"


def load_profiles(settings: Placement) -> dict[str, Profile]:
    try:
        return build_profiles(settings, _installed({each.name for p in settings.profiles for each in p.plugins}))
    except PluginError as error:
        raise SetupError(str(error)) from error


def _installed(wanted: set[str]) -> Iterator[tuple[str, type[Plugin]]]:
    """Only those that a profile names are imported, so a broken one harms nobody who does not use it."""
    for point in entry_points(group=ENTRY_POINTS):
        try:
            plugin = point.load() if point.name in wanted else Plugin
        except Exception as error:
            raise PluginError(f"the plugin {point.name} can't be imported from {point.value}: {error}") from error
        if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
            raise PluginError(f"the plugin {point.name} ({point.value}) is no subclass of Plugin")
        yield point.name, plugin
