"""Works out which holds a gang needs, and returns the writes that set or clear them.

A hold is a gated pod's `nominatedNodeName`: kube-scheduler keeps capacity on that node for the pod even while it is
gated. Reserved capacity that no waiting member can hold is held by a placeholder, a gated pod that the operator
creates.
"""

from collections import Counter

from abreast.api.objects import Key
from abreast.api.pod import Member, Pod, pod_slots
from abreast.api.podgroup import PodGroupStatus
from abreast.api.selectors import selects
from abreast.api.slot import Slot
from abreast.control.release.actions import Hold, LiftHolds, ReplacePlaceholders
from abreast.control.release.state import GangState
from abreast.control.release.view import View
from abreast.gang.reservation import slots

_PLACEHOLDERS_A_STEP = 500


def needs_canary(state: GangState, view: View) -> bool:
    """Whether the gang's next step relies on holds, so that kube-scheduler must be known to have seen them."""
    placement = state.placement
    return any(
        (placement.preemption or not pod.direct or pod.shape.claims) and _is_shared(placement.assigned[pod.uid], view)
        for pod in state.assessment.gang.waiting
        if pod.uid in placement.assigned
    )


def is_canary_next(state: GangState, view: View) -> bool:
    """After a hold: whether to ask for the canary without planning first. Any further change of holds voids it."""
    gang, placement = state.assessment.gang, state.placement
    return bool(placement.wave) and not (gang.stand_ins or placement.obstructed) and needs_canary(state, view)


def to_touch(state: GangState, view: View) -> list[Pod]:
    """Returns the pods whose resourceVersion must be changed: the gang's nominated members and its placeholders.

    If an earlier release may still be in flight, every gated member is included, so that the release fails.
    """
    gang = state.assessment.gang
    everyone = state.touched is None and gang.group.status.reservation is not None
    members = (pod for pod in gang.members if pod.gated and (everyone or pod.nominated))
    return [*members, *view.cache.gangs.placeholders_of(gang.key)]


def lift_unwanted(state: GangState) -> LiftHolds | None:
    """Returns a write that clears the holds of members to which the plan gives no node."""
    wanted = state.placement.assigned or state.placement.draining
    pods = [pod for pod in state.assessment.gang.pods if pod.nominated and pod.gated and pod.uid not in wanted]
    return LiftHolds(pods) if pods else None


def hold_members(state: GangState, view: View) -> Hold | None:
    """Returns a write that nominates each waiting member for its planned node, unless that is done already."""
    nodes = _nodes_to_hold(state, view)
    holders = (pod for pod in state.assessment.gang.waiting if pod.uid in nodes and _can_hold(pod))
    unheld = [pod for pod in holders if pod.nominated != nodes[pod.uid]]
    return Hold(unheld, nodes) if unheld else None


def sync_placeholders(state: GangState, status: PodGroupStatus, view: View) -> ReplacePlaceholders | LiftHolds | None:
    """Returns a write that makes placeholders hold the capacity that no member holds, or clears holds they replace.

    When capacity passes between a member and a placeholder, both hold it for a moment, so that it is never unprotected.
    """
    gang, placement, nodes = state.assessment.gang, state.placement, _nodes_to_hold(state, view)
    holders = [pod for pod in gang.waiting if pod.uid in nodes and _can_hold(pod)]
    missing = slots(status.reservation)
    missing -= pod_slots(gang.placed + holders)
    if placement.preemption and placement.unheld:
        unheld = (pod for pod in state.assessment.candidates if pod.uid in placement.unheld)
        missing -= Counter(Slot(placement.assigned[pod.uid], pod.requests) for pod in unheld)
    missing.update(placement.leftovers)
    # The members that can't hold their own room need placeholders.
    others = [pod for pod in gang.waiting if pod.uid in nodes and not _can_hold(pod)]
    for pod in (*state.assessment.expectation.absent, *others) if placement.draining else ():
        if pod.uid in nodes:
            missing[Slot(nodes[pod.uid], pod.requests)] += 1
    extra = []
    for placeholder in view.cache.gangs.placeholders_of(gang.key):
        slot = Slot(placeholder.nominated or "", placeholder.requests)
        if missing[slot] and _is_shared(slot.node, view):
            missing[slot] -= 1
        else:
            extra.append(placeholder)
    # Members that are about to be created or bound need no placeholder.
    if gang.stand_ins and placement.assigned and not placement.preemption:
        missing -= Counter(Slot(placement.assigned[pod.uid], pod.requests) for pod in _unheld(state, holders))
    elif not placement.obstructed and not placement.volumes:
        missing -= Counter(Slot(nodes[pod.uid], pod.requests) for pod in others if pod.uid in placement.wave)
    new = [slot for slot in missing.elements() if _is_shared(slot.node, view)]
    # Work in batches, since the gang may be deleted long before thousands are created.
    if len(new) > _PLACEHOLDERS_A_STEP:
        new, extra = new[:_PLACEHOLDERS_A_STEP], []
    if new or extra:
        samples = {(pod.requests, pod.priority): pod for pod in gang.present or gang.members or gang.pods}
        return ReplacePlaceholders(gang.key, new, list(samples.values()), extra)
    lifted = [pod for pod in gang.waiting if pod.nominated and pod.uid not in nodes]
    return LiftHolds(lifted) if lifted else None


def _can_hold(pod: Member) -> bool:
    """kube-scheduler ignores the nomination of a pod that names another scheduler."""
    return not (pod.direct or pod.is_stand_in)


def _unheld(state: GangState, holders: list[Member]) -> list[Member]:
    held, assigned = {pod.uid for pod in holders}, state.placement.assigned
    return [pod for pod in state.assessment.gang.waiting if pod.uid in assigned and pod.uid not in held]


def _nodes_to_hold(state: GangState, view: View) -> dict[str, str]:
    """Returns the node that should be held for each member, by UID."""
    placement = state.placement
    wanted = (placement.assigned or placement.draining).items()
    held = {uid: node for uid, node in wanted if uid not in placement.unheld}
    if view.gang_only is None or not held:
        return held
    # Gang-only nodes need no holds, except for a member that can't be pinned: only its nomination leads it to its node.
    unpinned = {pod.uid for pod in state.assessment.gang.waiting if not (pod.direct or pod.shape.pinnable)}
    return {uid: node for uid, node in held.items() if uid in unpinned or _is_shared(node, view)}


def _is_shared(name: str, view: View) -> bool:
    """Whether kube-scheduler may put pods that are not gang members on this node."""
    node = view.gang_only is not None and view.cache.nodes.records.get(Key("", name))
    return not (node and selects(view.gang_only, node.labels))
