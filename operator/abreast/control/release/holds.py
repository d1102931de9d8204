"""The writes that make kube-scheduler keep a gang's room: holds on its members, and placeholders for the rest."""

from collections import Counter
from collections.abc import Mapping
from functools import partial

from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.podgroup import PodGroupStatus
from abreast.api.selectors import equalities, selects
from abreast.api.slot import Slot
from abreast.cluster.cache import Cache
from abreast.control.release.executor import Executor
from abreast.control.release.state import GangState
from abreast.control.runtime.workqueue import Step
from abreast.gang.reservation import slots

_PLACEHOLDERS_A_STEP = 500


class Holds:
    def __init__(self, cache: Cache, executor: Executor, gang_only_nodes: Mapping[str, str] | None) -> None:
        self._cache, self._executor = cache, executor
        self._gang_only = None if gang_only_nodes is None else equalities(gang_only_nodes)

    def needs_canary(self, state: GangState) -> bool:
        """Whether it counts on holds that kube-scheduler may not have seen yet."""
        placement = state.placement
        return any(
            (placement.preemption or not pod.direct) and self._is_shared(placement.assigned[pod.uid])
            for pod in state.assessment.gang.waiting
            if pod.uid in placement.assigned
        )

    def to_touch(self, state: GangState, *, inherited: bool) -> list[Pod]:
        """With `inherited`, also the members for which a release or a binding could be in flight."""
        gang = state.assessment.gang
        everyone = inherited and gang.group.status.reservation is not None
        members = (pod for pod in gang.members if pod.gated and (everyone or pod.nominated))
        return [*members, *self._cache.gangs.placeholders_of(gang.key)]

    def lift_strays(self, state: GangState) -> Step | None:
        wanted = state.placement.assigned or state.placement.draining
        stray = [pod for pod in state.assessment.gang.pods if pod.nominated and pod.gated and pod.uid not in wanted]
        return partial(self._executor.hold, stray, {}) if stray else None

    def hold_members(self, state: GangState) -> Step | None:
        nodes = self._nodes(state)
        holders = (pod for pod in state.assessment.gang.waiting if pod.uid in nodes and not pod.direct)
        unheld = [pod for pod in holders if pod.nominated != nodes[pod.uid]]
        return partial(self._executor.hold, unheld, nodes) if unheld else None

    def hold_rest(self, state: GangState, status: PodGroupStatus) -> Step | None:
        """Room passes between a member and a placeholder with both holding it for a moment, never neither."""
        gang, placement, nodes = state.assessment.gang, state.placement, self._nodes(state)
        holders = [pod for pod in gang.waiting if pod.uid in nodes and not pod.direct]
        missing = slots(status.reservation)
        missing -= Counter(Slot(pod.site or "", pod.requests) for pod in gang.placed + holders)
        missing.update(placement.leftovers)
        # kube-scheduler ignores the nomination of a pod that is not its own.
        direct = [pod for pod in gang.waiting if pod.direct and pod.uid in nodes]
        for pod in (*state.assessment.expectation.absent, *direct) if placement.draining else ():
            if pod.uid in nodes:
                missing[Slot(nodes[pod.uid], pod.requests)] += 1
        extra = []
        for placeholder in self._cache.gangs.placeholders_of(gang.key):
            slot = Slot(placeholder.nominated or "", placeholder.requests)
            if missing[slot] and self._is_shared(slot.node):
                missing[slot] -= 1
            else:
                extra.append(placeholder)
        if not placement.obstructed and not placement.volumes:  # these are about to be bound
            missing -= Counter(Slot(nodes[pod.uid], pod.requests) for pod in direct if pod.uid in placement.wave)
        new = [slot for slot in missing.elements() if self._is_shared(slot.node)]
        if len(new) > _PLACEHOLDERS_A_STEP:  # the gang may be gone long before thousands are made
            new, extra = new[:_PLACEHOLDERS_A_STEP], []
        if new or extra:
            samples = {(pod.requests, pod.priority): pod for pod in gang.members or gang.pods}
            return partial(self._executor.placeholders, gang.key, new, list(samples.values()), extra)
        lifted = [pod for pod in gang.waiting if pod.nominated and pod.uid not in nodes]
        return partial(self._executor.hold, lifted, {}) if lifted else None

    def _nodes(self, state: GangState) -> dict[str, str]:
        placement = state.placement
        wanted = (placement.assigned or placement.draining).items()
        held = {uid: node for uid, node in wanted if uid not in placement.unheld}
        if self._gang_only is None:
            return held
        # Only its hold leads a member without a pin to its node.
        unpinned = {pod.uid for pod in state.assessment.gang.waiting if not (pod.direct or pod.shape.pinnable)}
        return {uid: node for uid, node in held.items() if uid in unpinned or self._is_shared(node)}

    def _is_shared(self, name: str) -> bool:
        node = self._gang_only is not None and self._cache.nodes.records.get(Key("", name))
        return not (node and selects(self._gang_only, node.labels))
