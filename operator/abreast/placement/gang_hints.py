"""Gathers the hints that apply to a gang: those of its profile's filters, and those of the policies."""

from datetime import datetime

from abreast.placement.demand import Demand
from abreast.placement.framework.combined_hints import CombinedHints
from abreast.placement.framework.profile import DEFAULT
from abreast.placement.hints import ClusterEvent, Hints
from abreast.placement.inputs import Rules


class GangHints:
    def __init__(self, rules: Rules, errors: list[Exception]) -> None:
        """Failures are added to `errors`."""
        policies, self.are_built_in = rules.policies, rules.is_built_in
        self.of_policies = CombinedHints(policies.deciding, errors)
        self.of_order = CombinedHints([*policies.queue_order, *policies.gang_order], errors)
        self._of_filters = {name: CombinedHints(each.filter_hints, errors) for name, each in rules.profiles.items()}

    def of_filters(self, gang: Demand) -> Hints:
        return self._of_filters.get(gang.spec.profile or DEFAULT, self._of_filters[DEFAULT])

    def wakes_on(self, gang: Demand) -> ClusterEvent:
        return self.of_filters(gang).wakes_on(gang) | self.of_policies.wakes_on(gang)

    def retry_at(self, gang: Demand, now: datetime) -> datetime | None:
        times = (hints.retry_at(gang, now) for hints in (self.of_filters(gang), self.of_policies))
        return min(filter(None, times), default=None)
