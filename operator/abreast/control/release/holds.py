"""Which holds a gang needs.

kube-scheduler keeps room for a pod whose `nominatedNodeName` is set, even while the pod is gated. That is a hold.
Reserved room that no waiting member can hold is held by a placeholder, a gated pod of the operator's own.
"""

from collections import Counter

from abreast.api.objects import Key
from abreast.api.pod import Pod
from abreast.api.podgroup import PodGroupStatus
from abreast.api.selectors import selects
from abreast.api.slot import Slot
from abreast.control.release.actions import Hold, LiftHolds, ReplacePlaceholders
from abreast.control.release.state import GangState
from abreast.control.release.view import View
from abreast.gang.reservation import slots

_PLACEHOLDERS_A_STEP = 500


def needs_canary(state: GangState, view: View) -> bool:
    """Whether it counts on holds that kube-scheduler may not have seen yet."""
    placement = state.placement
    return any(
        (placement.preemption or not pod.direct) and _is_shared(placement.assigned[pod.uid], view)
        for pod in state.assessment.gang.waiting
        if pod.uid in placement.assigned
    )


def to_touch(state: GangState, view: View) -> list[Pod]:
    """The pods that hold its room. While an earlier write may be in flight, also the members that it could release."""
    gang = state.assessment.gang
    everyone = state.touched is None and gang.group.status.reservation is not None
    members = (pod for pod in gang.members if pod.gated and (everyone or pod.nominated))
    return [*members, *view.cache.gangs.placeholders_of(gang.key)]


def lift_unwanted(state: GangState) -> LiftHolds | None:
    """For members that the plan gives no node."""
    wanted = state.placement.assigned or state.placement.draining
    pods = [pod for pod in state.assessment.gang.pods if pod.nominated and pod.gated and pod.uid not in wanted]
    return LiftHolds(pods) if pods else None


def hold_members(state: GangState, view: View) -> Hold | None:
    nodes = _nodes_to_hold(state, view)
    holders = (pod for pod in state.assessment.gang.waiting if pod.uid in nodes and not pod.direct)
    unheld = [pod for pod in holders if pod.nominated != nodes[pod.uid]]
    return Hold(unheld, nodes) if unheld else None


def hold_rest(state: GangState, status: PodGroupStatus, view: View) -> ReplacePlaceholders | LiftHolds | None:
    """Room passes between a member and a placeholder with both holding it for a moment, never neither."""
    gang, placement, nodes = state.assessment.gang, state.placement, _nodes_to_hold(state, view)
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
    for placeholder in view.cache.gangs.placeholders_of(gang.key):
        slot = Slot(placeholder.nominated or "", placeholder.requests)
        if missing[slot] and _is_shared(slot.node, view):
            missing[slot] -= 1
        else:
            extra.append(placeholder)
    if not placement.obstructed and not placement.volumes:  # these are about to be bound
        missing -= Counter(Slot(nodes[pod.uid], pod.requests) for pod in direct if pod.uid in placement.wave)
    new = [slot for slot in missing.elements() if _is_shared(slot.node, view)]
    if len(new) > _PLACEHOLDERS_A_STEP:  # the gang may be gone long before thousands are made
        new, extra = new[:_PLACEHOLDERS_A_STEP], []
    if new or extra:
        samples = {(pod.requests, pod.priority): pod for pod in gang.members or gang.pods}
        return ReplacePlaceholders(gang.key, new, list(samples.values()), extra)
    lifted = [pod for pod in gang.waiting if pod.nominated and pod.uid not in nodes]
    return LiftHolds(lifted) if lifted else None


def _nodes_to_hold(state: GangState, view: View) -> dict[str, str]:
    """By member's UID."""
    placement = state.placement
    wanted = (placement.assigned or placement.draining).items()
    held = {uid: node for uid, node in wanted if uid not in placement.unheld}
    if view.gang_only is None:
        return held
    # Only its hold leads a member without a pin to its node.
    unpinned = {pod.uid for pod in state.assessment.gang.waiting if not (pod.direct or pod.shape.pinnable)}
    return {uid: node for uid, node in held.items() if uid in unpinned or _is_shared(node, view)}


def _is_shared(name: str, view: View) -> bool:
    """Whether kube-scheduler may put other pods on this node."""
    node = view.gang_only is not None and view.cache.nodes.records.get(Key("", name))
    return not (node and selects(view.gang_only, node.labels))
