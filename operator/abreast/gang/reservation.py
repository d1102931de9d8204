"""The reservation: room on named nodes, kept by what members request and not by who they are.

So it stays small for a big gang, and a replacement can step into the room of the member that was lost.
"""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from abreast.api.pod import Member
from abreast.api.podgroup import ReservedRoom
from abreast.api.quantity import Amounts, format_amount, parse_amounts, sum_requests

if TYPE_CHECKING:
    from abreast.gang.lifecycle import Assessment


class Room(NamedTuple):
    """Room for one pod."""

    node: str
    requests: Amounts


class _Slot(NamedTuple):
    role: str
    requests: Amounts
    node: str


def rooms(reservation: list[ReservedRoom] | None) -> Counter[Room]:
    counts: dict[Room, int] = {}
    for (_, requests, node), number in _decode(reservation).items():
        room = Room(node, requests)
        counts[room] = counts.get(room, 0) + number
    return Counter(counts)


def reserved_roles(reservation: list[ReservedRoom] | None) -> Counter[str]:
    return Counter(slot.role for slot in _decode(reservation).elements())


def total_of(counts: Counter[Room]) -> Counter[str]:
    return sum_requests(room.requests for room in counts.elements())


def reserve(assessment: "Assessment", assigned: Mapping[str, str]) -> list[ReservedRoom] | None:
    """The room of the placed members, of those in `assigned` (UID to node), and of lost or expected ones."""
    gang = assessment.gang
    if not assessment.started and not assigned:
        return None
    chosen = [pod for pod in assessment.candidates if pod.uid in assigned]
    slots = Counter(_slot(pod, assigned.get(pod.uid)) for pod in gang.placed + chosen)
    # An assignment makes up the minimum, and has placed the expected members afresh.
    if assigned or not assessment.keeps_room:
        return _encode(slots)

    # A member that succeeded needs no replacement, so its room is the last to be kept.
    done = {_slot(pod) for pod in gang.finished if pod.phase == "Succeeded"}
    vacant = sorted((_decode(gang.group.status.reservation) - slots).elements(), key=lambda slot: slot in done)
    needed = assessment.missing.plus(assessment.expectation.absent).choose(slot.role for slot in vacant)
    slots.update(slot for slot, keep in zip(vacant, needed, strict=True) if keep)
    return _encode(slots)


def _slot(pod: Member, node: str | None = None) -> _Slot:
    return _Slot(pod.role, pod.requests, node or pod.node or pod.pin or "")


def _encode(slots: Counter[_Slot]) -> list[ReservedRoom] | None:
    nodes: dict[tuple[str, Amounts], list[str]] = {}
    for slot, count in sorted(slots.items()):
        nodes.setdefault(slot[:2], []).append(slot.node if count == 1 else f"{slot.node}*{count}")
    return [
        ReservedRoom(
            role=role or None,
            requests={name: format_amount(name, amount) for name, amount in requests if name != "pods"},
            nodes=",".join(names),
        )
        for (role, requests), names in nodes.items()
    ] or None


def _decode(reservation: list[ReservedRoom] | None) -> Counter[_Slot]:
    slots: Counter[_Slot] = Counter()
    for entry in reservation or ():
        requests = parse_amounts(entry.requests | {"pods": 1})
        for item in entry.nodes.split(","):
            node, _, count = item.partition("*")
            slots[_Slot(entry.role or "", requests, node)] += int(count or 1)
    return slots
