"""Builds the ordered lists of policies that the configuration names, and guards against faulty third-party policies."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from numbers import Real
from typing import Any

from pydantic import TypeAdapter

from abreast.api.config import Scheduling
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Cause
from abreast.placement.demand import Demand
from abreast.placement.framework.built_in_policies import BUILT_IN, BuiltInPolicy, Users
from abreast.placement.framework.profile import refuse_repeats
from abreast.placement.framework.queue_limits import Budgets, PerUser
from abreast.placement.hints import ClusterEvent
from abreast.placement.plugin import PluginError
from abreast.placement.policy import Context, Headroom, Policy
from abreast.placement.queues.usage import AdmittedGang
from abreast.placement.snapshot import Snapshot

_HOOKS = {
    "queueOrder": ("queue_key",),
    "gangOrder": ("gang_key",),
    "memberOrder": ("member_key",),
    "admission": ("refusal", "headroom"),
    "victims": ("protects",),
}
_HEADROOM = TypeAdapter(list[Headroom])


@dataclass(frozen=True)
class Policies:
    queue_order: Sequence[Policy]
    gang_order: Sequence[Policy]
    member_order: Sequence[Policy]
    admission: Sequence[Policy]
    victims: Sequence[Policy]

    @cached_property
    def before_users(self) -> int | None:
        """How many of `gang_order` go before the users' turns, if users take turns."""
        return next((at for at, each in enumerate(self.gang_order) if isinstance(each, Users)), None)

    @cached_property
    def are_built_in(self) -> bool:
        return not any(isinstance(each, _Guarded) for each in (*self.queue_order, *self.gang_order, *self.deciding))

    @cached_property
    def deciding(self) -> Sequence[Policy]:
        """The policies that affect whether a gang can start at its turn. The others only decide when that turn is."""
        return *self.member_order, *self.admission, *self.victims


class _Guarded(Policy):
    """Wraps a third-party policy, so that its exceptions and unusable answers become a PluginError that names it."""

    def __init__(self, name: str, kind: type[Policy]) -> None:
        self._name = name
        with self._calling("__init__"):
            self._policy = kind()
        # A subclass of a built-in policy may read more than the hints that it inherits say.
        self._hints = Policy() if issubclass(kind, BuiltInPolicy) else self._policy

    def queue_key(self, queue: str, context: Context) -> float:
        return self._key("queue_key", queue, context)

    def gang_key(self, gang: Demand, context: Context) -> float:
        return self._key("gang_key", gang, context)

    def member_key(self, pod: Member) -> float:
        return self._key("member_key", pod)

    def refusal(self, gang: Demand, context: Context) -> Cause | None:
        with self._calling("refusal"):
            cause = self._policy.refusal(gang, context)
            return Cause.model_validate(cause) if cause else None

    def headroom(self, gang: Demand, context: Context) -> Iterable[Headroom]:
        with self._calling("headroom"):
            limits = _HEADROOM.validate_python(list(self._policy.headroom(gang, context)))
            if any(math.isnan(each.amount) for each in limits):
                raise ValueError("an amount is not a number")
            return limits

    def protects(self, pods: Sequence[Pod], admitted: AdmittedGang | None, context: Context) -> bool | datetime:
        with self._calling("protects"):
            verdict = self._policy.protects(pods, admitted, context)
            return (verdict > context.now and verdict) if isinstance(verdict, datetime) else bool(verdict)

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        with self._calling("wakes_on"):
            return ClusterEvent.NONE | self._hints.wakes_on(gang)

    def signature(self, gang: Demand, snapshot: Snapshot) -> Hashable | None:
        with self._calling("signature"):
            hash(signature := self._hints.signature(gang, snapshot))
            return signature

    def retry_at(self, gang: Demand, now: datetime) -> datetime | None:
        with self._calling("retry_at"):
            return max(at, now) if (at := self._hints.retry_at(gang, now)) else None

    def _key(self, hook: str, *arguments: object) -> float:
        with self._calling(hook):
            key: float = _comparable(getattr(self._policy, hook)(*arguments))
            return key

    @contextmanager
    def _calling(self, hook: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise PluginError(f"the policy {self._name} failed in {hook}: {type(error).__name__}: {error}") from error


def _comparable(key: Any) -> Any:
    """Puts the key's type before it, so that one gang's key of another type can't make the sort of all gangs fail."""
    if isinstance(key, tuple | list):
        return "tuple", tuple(map(_comparable, key))
    if not key <= key:  # true for NaN; raises for None
        raise ValueError(f"{key!r} can't be sorted")
    if isinstance(key, datetime):
        return "datetime", key.timestamp()
    return "" if isinstance(key, Real) else type(key).__name__, key


def named_policies(settings: Scheduling) -> Mapping[str, list[str]]:
    return {key: settings.to_raw()[key] for key in _HOOKS}


def build_policies(settings: Scheduling, extra: Iterable[tuple[str, type[Policy]]] = ()) -> Policies:
    """Validates the settings and creates their policies. `extra` are the policies from entry points."""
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
        lists.append([able[name]() if name in BUILT_IN else _Guarded(name, able[name]) for name in names])
    policies = Policies(*lists)
    return replace(policies, admission=[*policies.admission, PerUser(), Budgets()])
