"""Fetches the warnings of members whose containers are not being created, since only those name a failing mount."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from abreast.api.objects import Key
from abreast.api.pod import Member, Pod
from abreast.api.text import one_line
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store, either
from abreast.control.runtime.controller import Controller, KeysOf
from abreast.control.runtime.workqueue import Step
from abreast.kube.client import Client
from abreast.kube.resources import EVENTS

_FIRST_AFTER, _AGAIN_AFTER = timedelta(seconds=10), timedelta(seconds=30)
_LONGEST = 300
_IN_THE_WAY = re.compile("Failed(?!Scheduling)|NetworkNotReady")  # others, as about DNS, hold nothing up


class PodWarningController(Controller[Key]):
    """It asks about one member of a gang, since listing events is slow."""

    pause = 1

    def __init__(self, client: Client, cache: Cache) -> None:
        super().__init__()
        self._client, self._cache = client, cache
        self._asked_at: dict[Key, datetime] = {}

    def watches(self) -> Iterable[tuple[Store[Any], KeysOf[Key]]]:
        yield self._cache.pods, _gang_if_unstarted

    def reconcile(self, key: Key, now: datetime) -> Step | None:
        pods = [pod for pod in self._cache.gangs.pods_of(key) if _is_unstarted(pod)]
        if (pod := min(pods, key=lambda each: (each.bound_at, each.name), default=None)) is None:
            self._asked_at.pop(key, None)
            self._cache.pod_warnings.pop(key, None)
            return None
        asked_at = self._asked_at.get(key)
        due = asked_at + _AGAIN_AFTER if asked_at else datetime.fromisoformat(pod.bound_at or "") + _FIRST_AFTER
        if now < due:
            self.queue.add_after(key, (due - now).total_seconds())
            return None
        self._asked_at[key] = now
        return partial(self._fetch, pod)

    async def _fetch(self, pod: Member) -> None:
        selector = f"involvedObject.uid={pod.uid},type=Warning"
        events = [each async for each in self._client.items(EVENTS, pod.namespace, fieldSelector=selector)]
        events = [each for each in events if _IN_THE_WAY.match(each.get("reason") or "")]
        if last := max(events, key=lambda each: each.get("lastTimestamp") or "", default=None):
            self._cache.pod_warnings[pod.group_key] = (
                pod.uid,
                one_line(f"{last.get('reason')}: {last.get('message')}"[:_LONGEST]),
            )
            self._cache.listener.gang_changed(pod.group_key)


def _is_unstarted(pod: Pod | None) -> bool:
    return isinstance(pod, Member) and bool(pod.trouble and pod.trouble.is_unstarted) and not pod.terminating


def _gang_if_unstarted(old: Pod | None, new: Pod | None) -> list[Key]:
    pod = either(old, new)
    return [pod.group_key] if isinstance(pod, Member) and _is_unstarted(old) != _is_unstarted(new) else []
