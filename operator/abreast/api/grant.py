"""The terms on which a member was released. They are written on the pod, so no later edit or deletion changes them."""

import json
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from abreast.api.objects import timestamp
from abreast.api.podgroup import MAX_SECONDS, PodGroupSpec
from abreast.api.quantity import Amounts, amounts


class Grant(NamedTuple):
    gang: str
    queue: str
    preemptible: bool
    revocable: bool
    requests: Amounts = ()
    max_runtime_seconds: int = 0
    since: datetime | None = None  # what that limit counts from
    parents: tuple[str, ...] = ()  # of its queue, nearest first. They stay charged if that queue is deleted
    role: str | None = None

    @staticmethod
    def of(gang: str, spec: PodGroupSpec, since: datetime) -> "Grant":
        """For a whole gang, so without requests and a role."""
        limit = spec.max_runtime_seconds
        since_whole = since.replace(microsecond=0) if limit else None
        return Grant(gang, spec.queue, spec.preemptible, spec.revocable, (), limit, since_whole)

    def for_member(self, requests: Amounts, role: str) -> "Grant":
        return self._replace(requests=requests, role=role)

    def imposed_on(self, spec: PodGroupSpec) -> PodGroupSpec:
        """The same object if it agrees. The spec may shorten the run time."""
        terms = {
            "queue": self.queue,
            "preemptible": self.preemptible,
            "revocable": self.revocable,
            "max_runtime_seconds": min(filter(None, (self.max_runtime_seconds, spec.max_runtime_seconds)), default=0),
        }
        return (
            spec if all(getattr(spec, name) == each for name, each in terms.items()) else spec.model_copy(update=terms)
        )


@lru_cache(maxsize=4096)
def spell_grant(grant: Grant) -> str:
    raw = {name: getattr(grant, name) for name in ("gang", "queue", "preemptible", "revocable")}
    raw["requests"] = dict(grant.requests)
    raw |= {"role": grant.role} | ({"parents": grant.parents} if grant.parents else {})
    if grant.since:
        raw |= {"maxRuntimeSeconds": grant.max_runtime_seconds, "since": timestamp(grant.since)}
    return json.dumps(raw, separators=(",", ":"))


@lru_cache(maxsize=4096)
def parse_grant(text: str) -> Grant | None:
    """`None` for a text that is not ours. Its pod must still be counted on its node."""
    try:
        raw = json.loads(text)
        requests = amounts({name: int(amount) for name, amount in raw["requests"].items()})
        grant = Grant(str(raw["gang"]), str(raw["queue"]), bool(raw["preemptible"]), bool(raw["revocable"]), requests)
        role = None if raw.get("role") is None else str(raw["role"])
        grant = grant._replace(parents=tuple(map(str, raw.get("parents", ()))), role=role)
        if "since" not in raw:
            return grant
        limit, since = int(raw["maxRuntimeSeconds"]), datetime.strptime(raw["since"], "%Y-%m-%dT%H:%M:%S%z")
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return None
    is_sane = 0 < limit <= MAX_SECONDS and 1970 < since.year < 9000
    return grant._replace(max_runtime_seconds=limit, since=since) if is_sane else None
