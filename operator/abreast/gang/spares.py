"""Handles `spec.spares`: room for more of the gang's largest member, in which a lost one is replaced at once.

A gang starts with its spares as stand-ins. From then on `status.spares` names their nodes, and the reservation has what
is left of them beside the gangs that have borrowed there.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from abreast.api import names
from abreast.api.pod import Member
from abreast.api.quantity import amounts, is_extended, sum_requests
from abreast.api.shape import interned
from abreast.gang.membership import Gang
from abreast.gang.reservation import SPARE, RoleSlot


def unplaced(pod: Member) -> Member:
    """The member as its replacement would be before its release."""
    terms = pod.shape.node_terms
    if pod.pin and not pod.direct and pod.shape.pinnable:
        terms = tuple(term._replace(fields=term.fields[:-1]) for term in terms)
        terms = terms if any(map(any, terms)) else ()
    return replace(
        pod,
        shape=interned(replace(pod.shape, node_terms=terms)),
        node=None,
        pin=None,
        nominated=None,
        gates=(names.GATE,),
        direct=False,
        grant=None,
        resource_claims=tuple(each for each in pod.resource_claims if not each.template),
    )


def stand_ins(gang: Gang) -> list[Member]:
    if not (gang.spec.spares and (pods := gang.present or gang.pods)):
        return []
    model = unplaced(max({pod.requests: pod for pod in pods}.values(), key=_size))
    # A spare only holds room, so the member's volumes must not tie it to a node.
    footprint = model.footprint._replace(claims=(), disks=())
    model = replace(model, shape=interned(replace(model.shape, footprint=footprint)), footprint=footprint, rank=None)
    return [
        replace(model, name=f"spare-{number}", uid=f"{gang.key}/spare-{number}", is_spare=True)
        for number in range(gang.spec.spares)
    ]


def kept_nodes(
    gang: Gang, taken: Counter[RoleSlot], recorded: Counter[RoleSlot], planned: list[str] | None
) -> list[str]:
    """The spares' nodes, less one for each member that has come to such a node. `taken` has the members."""
    before = Counter(slot.node for slot in recorded.elements() if slot.role != SPARE)
    arrived = Counter(slot.node for slot in taken.elements()) - before
    nodes = Counter(gang.group.status.spares if planned is None else planned)
    return sorted((nodes - arrived).elements())[: gang.spec.spares]


def slots_of(spare: Member, nodes: Sequence[str], borrowed: Mapping[str, Counter[str]]) -> Counter[RoleSlot]:
    slots: Counter[RoleSlot] = Counter()
    for node, number in Counter(nodes).items():
        if node not in borrowed:
            slots[RoleSlot(SPARE, spare.requests, node)] = number
        elif left := sum_requests([spare.requests] * number) - borrowed[node]:
            left.pop("pods", None)
            slots.update([RoleSlot(SPARE, amounts({**left, "pods": 1}), node)] * bool(left))
    return slots


def _size(pod: Member) -> tuple[int, ...]:
    requests = dict(pod.requests)
    devices = sum(amount for name, amount in requests.items() if is_extended(name))
    return devices, requests.get("cpu", 0), requests.get("memory", 0)
