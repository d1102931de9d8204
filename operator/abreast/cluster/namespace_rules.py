"""Keeps each namespace's ResourceQuotas or PodDisruptionBudgets, and the gangs that a change of them concerns.

Their statuses change with every pod, so a change must not wake the gangs that merely run or wait.
"""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from abreast.api.objects import Key, Record
from abreast.cluster.store import Store, either

R = TypeVar("R", bound=Record)


class NamespaceRules(Generic[R]):
    def __init__(self, store: Store[R], wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._rules: dict[str, Sequence[R]] = {}  # the gangs of a namespace share one, so it is never changed in place
        self._concerned: dict[str, set[Key]] = {}
        store.on_change.append(self._changed)

    def of(self, namespace: str) -> Sequence[R]:
        return self._rules.get(namespace, ())

    def concern(self, gang: Key, *, does: bool) -> None:
        if does:
            self._concerned.setdefault(gang.namespace, set()).add(gang)
        elif gangs := self._concerned.get(gang.namespace):
            gangs.discard(gang)
            if not gangs:
                del self._concerned[gang.namespace]

    def _changed(self, old: R | None, new: R | None) -> None:
        namespace, name = either(old, new).key
        others = [each for each in self._rules.pop(namespace, ()) if each.name != name]
        if rules := [*others, new] if new else others:
            self._rules[namespace] = rules
        for gang in sorted(self._concerned.get(namespace, ())):
            self._wake(gang)
