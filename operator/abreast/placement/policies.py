"""Which policies run, and in what order, by the configuration."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from abreast.api.config import Scheduling
from abreast.placement.built_in_policies import BUILT_IN
from abreast.placement.plugin import PluginError
from abreast.placement.policy import Policy
from abreast.placement.profile import refuse_repeats

_HOOKS = {
    "queueOrder": ("queue_key",),
    "gangOrder": ("gang_key",),
    "memberOrder": ("member_key",),
    "admission": ("refusal", "headroom"),
    "victims": ("protects",),
}


@dataclass(frozen=True)
class Policies:
    queue_order: Sequence[Policy]
    gang_order: Sequence[Policy]
    member_order: Sequence[Policy]
    admission: Sequence[Policy]
    victims: Sequence[Policy]


def named_policies(settings: Scheduling) -> Mapping[str, list[str]]:
    return {key: settings.to_raw()[key] for key in _HOOKS}


def build_policies(settings: Scheduling, extra: Iterable[tuple[str, type[Policy]]] = ()) -> Policies:
    offered = [*BUILT_IN.items(), *extra]
    refuse_repeats("two installed policies are named", (name for name, _ in offered))
    refuse_repeats("scheduling.actions repeats", settings.actions)
    refuse_repeats("scheduling.revocableZones repeats", (zone.name for zone in settings.revocable_zones))
    if not {"enqueue", "allocate"} <= set(settings.actions):
        raise PluginError("scheduling.actions must have enqueue and allocate")
    lists = []
    for key, names in named_policies(settings).items():
        able = {n: kind for n, kind in offered if any(getattr(kind, h) is not getattr(Policy, h) for h in _HOOKS[key])}
        refuse_repeats(f"scheduling.{key} repeats", names)
        for name in set(names) - able.keys():
            raise PluginError(f"scheduling.{key} names {name}; it can have {', '.join(sorted(able))}")
        lists.append([able[name]() for name in names])
    return Policies(*lists)
