"""Handles `spec.expected`: members that are created only after the gang starts, such as a driver's executors.

Until such a member exists, the planner is given a stand-in: a made-up pod with the same requests, which exists only in
memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from abreast.api import names
from abreast.api.footprint import Footprint
from abreast.api.pod import Member
from abreast.api.podgroup import Expected
from abreast.api.quantity import has_reclaimed, parse_amounts
from abreast.api.selectors import equalities, parse_toleration
from abreast.api.shape import Shape
from abreast.gang.membership import Gang
from abreast.gang.minimum import Minimum


@dataclass(frozen=True)
class Expectation:
    """Which of a gang's expected members exist, and the stand-ins for the rest."""

    arrived: list[Member] = field(default_factory=list)  # the expected members that have been created
    absent: list[Member] = field(default_factory=list)  # a stand-in for each of the others
    # The same stand-ins, by the index of their entry in spec.expected.
    by_entry: dict[int, list[Member]] = field(default_factory=dict)


def expect(gang: Gang, minimum: Minimum, earlier: Expectation | None = None) -> Expectation:
    """Matches the members beyond the minimum to `spec.expected`, and makes stand-ins for those still missing.

    The stand-ins in `earlier`, the previous result, are reused, since making thousands of them is slow.
    """
    expectation = Expectation()
    if not gang.members:
        return expectation
    # Count the driver towards the minimum first. Rank order would put its executors first, as only they have ranks.
    later_roles = {entry.role for entry in gang.spec.expected}
    members = sorted(gang.members, key=lambda pod: (pod.role in later_roles, not (pod.node or pod.pin), pod.created))
    needed = minimum.choose(pod.role for pod in members)
    beyond = [pod for pod, is_needed in zip(members, needed, strict=True) if not is_needed]
    beyond += [pod for pod in gang.finished if pod.phase == "Succeeded" and pod.created >= members[0].created]
    for index, entry in sorted(enumerate(gang.spec.expected), key=lambda item: item[1].role is None):
        came = [pod for pod in beyond if entry.role in (None, pod.role)][: entry.count]
        counted = {pod.uid for pod in came}
        beyond = [pod for pod in beyond if pod.uid not in counted]
        expectation.arrived.extend(came)
        count = min(entry.count - len(came), gang.most_members - len(members) - len(expectation.absent))
        stand_ins, known = _stand_ins(members[0], index, entry), earlier.by_entry.get(index, []) if earlier else []
        if count > 0:
            is_same = len(known) >= count and known[0] == next(_stand_ins(members[0], index, entry))
            expectation.by_entry[index] = known[:count] if is_same else list(islice(stand_ins, count))
            expectation.absent.extend(expectation.by_entry[index])
    return expectation


def _stand_ins(model: Member, index: int, entry: Expected) -> Iterator[Member]:
    requests = parse_amounts(entry.requests | {"pods": 1})
    shape = Shape(
        requests,
        Footprint(),
        reclaimed=has_reclaimed(requests),
        node_selector=equalities(entry.node_selector),
        tolerations=tuple(parse_toleration(each.to_raw()) for each in entry.tolerations),
    )
    labels = {names.GROUP_LABEL: model.group} | ({names.ROLE_LABEL: entry.role} if entry.role else {})
    blank = replace(model, labels=labels, role=entry.role or "", requests=requests, shape=shape, footprint=Footprint())
    blank = replace(
        blank, node=None, pin=None, nominated=None, rank=None, gates=(names.GATE,), direct=False, grant=None
    )
    for number in range(entry.count):
        name = f"expected-{index}-{number}"
        yield blank.with_fields(name=name, uid=f"{model.group_key}/{name}")
