"""Decides which queue's gang has the next turn, by the `queueOrder` policies at each level of the tree."""

import math
from collections.abc import Iterable, Mapping

from abreast.placement.queues.tree import ROOT
from abreast.placement.session import Session


class QueueOrder:
    def __init__(self, session: Session) -> None:
        self._session, self._starts = session, 0
        self._keys: dict[str, tuple[bool, list[float]]] = {}  # they hold until a gang starts

    def first_of(self, waiting_since: Mapping[str, float]) -> str:
        """Among equals, the queue whose first gang has waited longest goes first."""
        if len(waiting_since) == 1:
            return next(iter(waiting_since))
        session, tree = self._session, self._session.tree
        if self._starts != len(session.promised):
            self._starts, self._keys = len(session.promised), {}
        oldest = dict(waiting_since)
        for queue, since in waiting_since.items() if len(tree.children[ROOT]) < len(tree.paths) else ():
            for name in tree.paths[queue][1:]:
                oldest[name] = min(since, oldest.get(name, math.inf))
        name, keys = ROOT, self._keys
        while name not in waiting_since:
            children = [child for child in tree.children[name] if child in oldest]
            keys.update((child, self._key(child)) for child in children if child not in keys)
            name = min(children, key=lambda child: (keys[child], oldest[child]))
        return name

    def roughly_sorted(self, queues: Iterable[str], waiting_since: Mapping[str, float]) -> list[str]:
        """By what the last call of `first_of` found. In a tree of one level that is the true order."""
        return sorted(queues, key=lambda queue: (self._keys.get(queue, (True, [])), waiting_since[queue], queue))

    def _key(self, queue: str) -> tuple[bool, list[float]]:
        session = self._session
        try:
            return False, [each.queue_key(queue, session.context) for each in session.rules.policies.queue_order]
        except Exception as error:  # the queue goes last
            session.errors.append(error)
            return True, []
