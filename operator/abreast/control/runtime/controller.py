"""The base class of the controllers: a loop that takes the keys that have changed and starts a write for each."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from abreast import clock
from abreast.cluster.store import Store
from abreast.control.runtime.workqueue import Step, WorkQueue

K = TypeVar("K", bound=Hashable)

KeysOf = Callable[[Any, Any], Iterable[K]]
"""Given an object before and after a change, the keys to reconcile. The object is `None` where it did not exist."""


class Controller(ABC, Generic[K]):
    """Reconciles keys in batches.

    An error in `reconcile`, or in the write that it returns, is logged. That key backs off, and the others go on.
    """

    pause: float
    """The seconds to wait between batches, during which changes accumulate."""
    polls: ClassVar[bool] = False
    """Whether a batch follows each pause even if no key has been added."""

    def __init__(self) -> None:
        self.queue: WorkQueue[K] = WorkQueue()

    def watches(self) -> Iterable[tuple[Store[Any], KeysOf[K]]]:
        """Returns the stores to watch, each with a function that maps a change to keys.

        At startup, each object that is already in a store is treated as newly created.
        """
        return ()

    def keys_to_reconcile(self, due: list[K]) -> Iterable[K]:
        """Returns the keys for this batch, given those that were queued.

        A controller that needs cluster-wide state can compute it here, once per batch.
        """
        return due

    @abstractmethod
    def reconcile(self, key: K, now: datetime) -> Step | None:
        """Returns the next write for the key, if it needs one. The key is reconciled again after that write."""

    def close(self) -> None:
        """Called when the loop ends, as when this process stops being the leader."""

    async def run(self) -> None:
        hooks = [(store, partial(self._add_keys, keys_of)) for store, keys_of in self.watches()]
        try:
            for store, hook in hooks:
                store.on_change.append(hook)
            for store, hook in hooks:
                for record in store.records.values():
                    hook(None, record)
            while True:
                if self.polls:
                    self.queue.wake()
                for key in self.keys_to_reconcile(await self.queue.take()):
                    self.queue.serve(key, partial(self.reconcile, key, clock.now()))
                await asyncio.sleep(self.pause)
        finally:
            for store, hook in hooks:
                store.on_change.remove(hook)
            self.queue.close()
            self.close()

    def _add_keys(self, keys_of: KeysOf[K], old: object, new: object) -> None:
        for key in keys_of(old, new):
            self.queue.add(key)
