"""Answers what a gang could get if the cluster had no pods. The answers last until the nodes or the queues change."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from abreast.api.pod import Member
from abreast.api.quantity import sum_requests
from abreast.gang.minimum import Minimum
from abreast.placement.demand import Demand
from abreast.placement.fit.gang_plan import place_minimum
from abreast.placement.fit.placer import Placer
from abreast.placement.fit.solve import Outcome
from abreast.placement.flavors import Flavors
from abreast.placement.nodes import Floats, Mask
from abreast.placement.snapshot import Snapshot

T = TypeVar("T")


class EmptyCluster:
    def __init__(
        self,
        snapshot: Snapshot,
        flavors: Flavors,
        remembered: dict[Hashable, Any],
        placer: Callable[[Demand, Snapshot, Floats | None], Placer],
        remember_by: Callable[[Demand], Hashable | None],
    ) -> None:
        """`remember_by` gives the key under which a gang's answers may be kept, if there is one."""
        self._snapshot, self._flavors, self._remembered = snapshot, flavors, remembered
        self._placer, self._remember_by = placer, remember_by

    def eligible(self, gang: Demand) -> Mask:
        """The nodes on which some member could run."""

        def work_out() -> Mask:
            placer = self._placer(gang, self._snapshot.emptied(), None)
            mask: Mask = np.max([placer.fit(batch[0]).room for batch in placer.batches(gang.needed())], axis=0) > 0
            shared: Mask = self._remembered.setdefault(("mask", mask.tobytes()), mask)  # many gangs have the same
            return shared

        return self._recall("eligible", gang, work_out)

    def never_fits(self, gang: Demand) -> bool:
        """Whether the gang's minimum is proven not to fit."""

        def work_out() -> bool:
            any_node = np.zeros(len(self._snapshot.nodes))  # a cost saves running the score plugins
            placer = self._placer(gang.afresh(), self._snapshot.emptied(), any_node)
            return place_minimum(placer, with_surplus=False) == Outcome.NO_FIT

        return not gang.placed and self._recall("never", gang, work_out)

    def may_fit(self, gang: Demand) -> bool:
        """For use outside the gang's own turn. It can't fit if its plugins fail, which that turn reports."""
        try:
            return not self.never_fits(gang)
        except Exception:
            return False

    def usable_demand(self, gang: Demand) -> Counter[str]:
        """What the gang still asks for, without the surplus members that would fit no node."""
        if len(gang.members) <= gang.minimum.size:
            return self._flavors.demand(gang, gang.unmet)
        samples = {id(pod.shape): pod for pod in gang.members}
        hopeless = {shape for shape, pod in samples.items() if self._never_fits_alone(gang, pod)}
        unmet = gang.unmet - sum_requests(pod.requests for pod in gang.members if id(pod.shape) in hopeless)
        return self._flavors.demand(gang, unmet)

    def has_a_node_for_each(self, gang: Demand) -> bool:
        """Whether each member would fit alone, so that more nodes of the same kinds could be enough."""
        samples = {id(pod.shape): pod for pod in gang.needed()}
        return not any(self._never_fits_alone(gang, pod) for pod in samples.values())

    def _never_fits_alone(self, gang: Demand, pod: Member) -> bool:
        if pod.shape.attracts:  # it may need its peers
            return False
        try:
            alone = Demand(gang.key, gang.spec, gang.priority, gang.since, [pod], Minimum(1))
            return all(map(self.never_fits, self._flavors.every_way(alone)))
        except Exception:  # the gang's own turn reports the failure, which must not reach another gang's turn
            return False

    def _recall(self, question: str, gang: Demand, work_out: Callable[[], T]) -> T:
        if (key := self._remember_by(gang)) is None:
            return work_out()
        if (question, key) not in self._remembered:
            self._remembered[question, key] = work_out()
        answer: T = self._remembered[question, key]
        return answer
