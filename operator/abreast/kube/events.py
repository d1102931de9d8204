"""Posts Kubernetes events in the background.

kopf's events are not used because they are not de-duplicated and can't be posted from the operator's own tasks.
"""

import asyncio
import hashlib
import logging
from collections import OrderedDict
from collections.abc import Callable

from abreast import clock, metrics
from abreast.api.events import Event
from abreast.api.objects import Key, Record, identity, timestamp
from abreast.api.text import one_line
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, StaleError
from abreast.kube.resources import EVENTS, POD_GROUPS, Resource

logger = logging.getLogger(__name__)

_BACKLOG = 50_000
_PAUSE = 0.1  # seconds before the first of a run of events, so that it does not delay the start that it tells of
# Event times have whole seconds, and kubectl sorts the events of one second by name. This digit goes into the name, so
# that they are listed in the order in which they happen.
_ORDER = {"Pending": 0, "Waiting": 1, "Preempting": 2, "Running": 3, "TimedOut": 9, "Succeeded": 9, "Failed": 9}


class Recorder:
    """Queues events and writes them.

    An event's name is derived from its object and reason, so a repeat raises the count of the existing event, even
    after a change of leader.
    """

    def __init__(self, client: Client, workload_of: Callable[[Key], tuple[Resource, Record] | None]) -> None:
        """`workload_of` returns the workload, if any, that gets a gang's events too."""
        self._client, self._workload_of = client, workload_of
        self._queue: asyncio.PriorityQueue[tuple[bool, int, Resource, Record, Event]] = asyncio.PriorityQueue(_BACKLOG)
        self._posted = 0
        self._said: OrderedDict[tuple[str, Event], None] = OrderedDict()

    def post(self, resource: Resource, target: Record, event: Event, *, once: bool = False) -> None:
        """Queue an event.

        `once` is for a lasting state, which every reconcile would report again. Such an event is posted only once, and
        after all other queued events.
        """
        if self._queue.full() or (target.uid, event) in self._said:
            return
        if once:
            self._said[target.uid, event] = None
            if len(self._said) > _BACKLOG:
                self._said.popitem(last=False)
        self._posted += 1
        metrics.EVENTS.labels(event.reason).inc()
        self._queue.put_nowait((once, self._posted, resource, target, event))
        if resource == POD_GROUPS and not self._queue.full() and (workload := self._workload_of(target.key)):
            self._posted += 1
            self._queue.put_nowait((once, self._posted, *workload, event))

    async def run(self) -> None:
        while True:
            was_idle = self._queue.empty()
            once, _, resource, target, event = await self._queue.get()
            await asyncio.sleep(_PAUSE if was_idle else 0)
            try:
                await self._write(resource, target, event, once)
            except ApiError as error:
                logger.debug("The event %s on %s was lost: %r", event.reason, target.key, str(error))

    async def _write(self, resource: Resource, target: Record, event: Event, once: bool) -> None:
        digest = hashlib.sha256(f"{target.uid}/{event.reason}".encode()).hexdigest()[:16]
        key = Key(
            target.namespace or "default", f"{target.name[:200].rstrip('.-')}.{_ORDER.get(event.reason, 5)}{digest}"
        )
        now, message = timestamp(clock.now()), one_line(event.message)
        about = {"apiVersion": resource.api_version, "kind": resource.kind, "uid": target.uid}
        body = {
            "metadata": key._asdict(),
            "involvedObject": about | target.key._asdict(),
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": message,
            "source": {"component": "abreast"},
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        try:
            await self._client.create(EVENTS, body)
        except StaleError:
            earlier = await self._client.get(EVENTS, key)
            if not once or earlier["message"] != message:
                repeat = {"count": earlier.get("count", 1) + 1, "lastTimestamp": now, "message": message}
                await self._client.patch(EVENTS, Record(**identity(earlier)), repeat)
