"""Makes the keys under which gangs that are alike share the planner's answers."""

from collections.abc import Hashable
from functools import cached_property

from abreast.placement.calendar import Calendar
from abreast.placement.demand import Demand
from abreast.placement.gang_hints import GangHints
from abreast.placement.health import NodeHealth
from abreast.placement.inputs import PlanInput
from abreast.placement.snapshot import Snapshot


class Signatures:
    """For one plan. A gang with no signature, `None`, shares no answer."""

    def __init__(
        self, inputs: PlanInput, hints: GangHints, calendar: Calendar, health: NodeHealth, open_zones: tuple[str, ...]
    ) -> None:
        self._snapshot = inputs.snapshot
        self._has_user_limits = bool(inputs.tree.user_capability)
        self._hints, self._calendar, self._health, self._open_zones = hints, calendar, health, open_zones
        self._when_empty: dict[int, tuple[Demand, Hashable | None]] = {}  # holding a gang keeps its ID its own

    def of(self, gang: Demand) -> Hashable | None:
        """Equal for gangs that all filters and policies treat alike."""
        of_filters = self._hints.of_filters(gang).signature(gang, self._snapshot)
        of_policies = of_filters and self._hints.of_policies.signature(gang, self._snapshot)
        user = gang.user if self._has_user_limits else ""
        barring = (each.name for each in self._calendar.barring(gang))
        return of_policies and (of_filters, of_policies, user, self._health.quarantined(gang), *barring)

    def of_node_access(self, gang: Demand) -> Hashable:
        """What the time of day, the calendar and quarantines decide about the gang's nodes."""
        barring = self._calendar.barring(gang)
        return self._open_zones, self._health.quarantined(gang), *((each.uid, each.version) for each in barring)

    def when_empty(self, gang: Demand) -> Hashable | None:
        """For questions about an empty cluster, in which policies play no part."""
        if id(gang) not in self._when_empty:
            self._when_empty[id(gang)] = gang, self._hints.of_filters(gang).signature(gang, self._empty)
        found = self._when_empty[id(gang)][1]
        return (found, names) if found and (names := self._health.quarantined(gang, if_empty=True)) else found

    def when_empty_or_own(self, gang: Demand) -> Hashable | None:
        """A gang that drains is in every plan, so without a signature its answers are kept under its own pods."""
        if (signature := self.when_empty(gang)) or not (gang.drains and self._hints.are_built_in):
            return signature
        pods = (*gang.members, *gang.stand_ins)
        if any(pod.shape.claims or pod.footprint.has_volumes for pod in pods):
            return None
        own = tuple((pod.uid, pod.version, pod.shape, pod.role, *pod.labels.items()) for pod in pods)
        terms = repr((gang.spec, gang.minimum, self._snapshot.namespaces.get(gang.key.namespace)))
        return own, terms, frozenset(gang.arrived), self._health.quarantined(gang, if_empty=True)

    @cached_property
    def _empty(self) -> Snapshot:
        return self._snapshot.emptied()
