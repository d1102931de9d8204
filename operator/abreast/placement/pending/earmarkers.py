"""Finds the gangs that had earmarked a limit in the last plan, by the gangs that could take it from them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from abreast.placement.demand import Demand
from abreast.placement.earmarks import LimitKind
from abreast.placement.session import Session


class Earmarkers:
    def __init__(self, session: Session, active: Mapping[str, Sequence[Demand]]) -> None:
        self._paths, marks = session.tree.paths, session.inputs.earmarks
        gangs = {gang.key: gang for queue in {each.gang_queue for each in marks} for gang in active.get(queue, ())}
        self._by_limit = defaultdict[tuple[str, str | None], list[Demand]](list)  # a queue, and for `perUser` the user
        for mark in (each for each in marks if each.gang in gangs):
            gang = gangs[mark.gang]
            if mark.kind is not LimitKind.USER:
                self._by_limit[mark.queue, None].append(gang)
            for queue in filter(session.tree.user_capability.__contains__, self._paths[gang.spec.queue]):
                self._by_limit[queue, gang.user].append(gang)

    def against(self, gang: Demand) -> Iterator[Demand]:
        for queue in self._paths[gang.spec.queue] if self._by_limit else ():
            yield from (*self._by_limit.get((queue, None), ()), *self._by_limit.get((queue, gang.user), ()))
