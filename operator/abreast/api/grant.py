"""Reads and writes grants. A grant records the terms under which a gang's pod was admitted.

It is stored as an annotation on the pod when the pod is released, so editing or deleting the PodGroup or the Queue
later does not change those terms.
"""

import json
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from abreast.api.objects import timestamp
from abreast.api.podgroup import MAX_SECONDS, PodGroupSpec
from abreast.api.quantity import Amounts, amounts


class Grant(NamedTuple):
    """The gang, queue, requests and limits under which a pod was admitted."""

    gang: str
    queue: str
    preemptible: bool
    revocable: bool
    requests: Amounts = ()
    max_runtime_seconds: int = 0
    since: datetime | None = None  # when max_runtime_seconds starts counting
    # The queue's ancestors, nearest first, which are still charged for the pod if the queue is deleted.
    parents: tuple[str, ...] = ()
    role: str | None = None
    # While its gang has borrowed room: the lenders, and the protection with which it was allowed to borrow.
    lent_by: tuple[str, ...] = ()
    min_runtime_seconds: int = 0
    user: str = ""

    @staticmethod
    def of(gang: str, spec: PodGroupSpec, since: datetime) -> "Grant":
        """Build the part that the whole gang shares. `for_member` adds a pod's requests and role."""
        limit = spec.max_runtime_seconds
        since_whole = since.replace(microsecond=0) if limit else None
        return Grant(gang, spec.queue, spec.preemptible, spec.revocable, (), limit, since_whole)

    def for_member(self, requests: Amounts, role: str) -> "Grant":
        return self._replace(requests=requests, role=role)

    def imposed_on(self, spec: PodGroupSpec) -> PodGroupSpec:
        """Return `spec` with this grant's terms in place of its own, or the same object if they already agree.

        The exception is that the spec may shorten the maximum run time, and a borrower's minimum.
        """
        terms = {
            "queue": self.queue,
            "preemptible": self.preemptible,
            "revocable": self.revocable,
            "max_runtime_seconds": min(filter(None, (self.max_runtime_seconds, spec.max_runtime_seconds)), default=0),
        }
        if self.lent_by:
            terms["min_runtime_seconds"] = min(self.min_runtime_seconds, spec.min_runtime_seconds)
        return (
            spec if all(getattr(spec, name) == each for name, each in terms.items()) else spec.model_copy(update=terms)
        )


@lru_cache(maxsize=4096)
def spell_grant(grant: Grant) -> str:
    """Serialize a grant as the JSON of its annotation."""
    raw = {name: getattr(grant, name) for name in ("gang", "queue", "preemptible", "revocable")}
    raw["requests"] = dict(grant.requests)
    raw |= {"role": grant.role} | ({"parents": grant.parents} if grant.parents else {})
    raw |= {"user": grant.user} if grant.user else {}
    if grant.lent_by:
        raw |= {"lentBy": grant.lent_by, "minRuntimeSeconds": grant.min_runtime_seconds}
    if grant.since:
        raw |= {"maxRuntimeSeconds": grant.max_runtime_seconds, "since": timestamp(grant.since)}
    return json.dumps(raw, separators=(",", ":"))


@lru_cache(maxsize=4096)
def parse_grant(text: str) -> Grant | None:
    """Parse the annotation, or return `None` if it is malformed: the pod must still be counted on its node."""
    try:
        raw = json.loads(text)
        requests = amounts({name: int(amount) for name, amount in raw["requests"].items()})
        grant = Grant(str(raw["gang"]), str(raw["queue"]), bool(raw["preemptible"]), bool(raw["revocable"]), requests)
        role = None if raw.get("role") is None else str(raw["role"])
        grant = grant._replace(parents=tuple(map(str, raw.get("parents", ()))), role=role)
        grant = grant._replace(user=str(raw.get("user", "")))
        if "lentBy" in raw:
            protection = max(int(raw["minRuntimeSeconds"]), 0)
            grant = grant._replace(lent_by=tuple(map(str, raw["lentBy"])), min_runtime_seconds=protection)
        if "since" not in raw:
            return grant
        limit, since = int(raw["maxRuntimeSeconds"]), datetime.strptime(raw["since"], "%Y-%m-%dT%H:%M:%S%z")
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return None
    is_sane = 0 < limit <= MAX_SECONDS and 1970 < since.year < 9000
    return grant._replace(max_runtime_seconds=limit, since=since) if is_sane else None
