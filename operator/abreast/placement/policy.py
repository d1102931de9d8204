"""The contract of a policy: a plugin that orders queues, gangs or members, admits gangs or protects victims."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from abreast.api.affinity import Namespaces
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Cause
from abreast.placement.demand import Demand
from abreast.placement.hints import Hints
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.usage import AdmittedGang, QueueUsage

DEFAULT_RETRY = timedelta(seconds=10)


class Context(NamedTuple):
    shares: Shares
    tenancy: QueueUsage
    namespaces: Namespaces
    now: datetime


class Headroom(NamedTuple):
    resource: str
    amount: float  # how much more the gang may take
    reason: str
    limit: str  # completes "the queue ..."
    ever: float = float("inf")  # the most that it could take with the queue empty
    queue: str = ""  # where the limit is one queue's
    when_empty: float = float("inf")  # the same as `ever`, for a limit that other queues and pods may yet raise


class Policy(Hints):
    """A policy has the hooks for the lists of the configuration that it may stand in. Lower keys go first."""

    def queue_key(self, queue: str, context: Context) -> float:
        raise NotImplementedError

    def gang_key(self, gang: Demand, context: Context) -> float:
        raise NotImplementedError

    def member_key(self, pod: Member) -> float:
        raise NotImplementedError

    def refusal(self, gang: Demand, context: Context) -> Cause | None:
        """Admission: why a gang may not start, whatever is free."""
        return None

    def headroom(self, gang: Demand, context: Context) -> Iterable[Headroom]:
        """Admission: limits on what it takes. They are asked again with victims taken out."""
        return ()

    def protects(self, pods: Sequence[Pod], holder: AdmittedGang | None, context: Context) -> bool | datetime:
        """Victims: whether, or until when, these pods must stay."""
        raise NotImplementedError

    def retry_at(self, gang: Demand, now: datetime) -> datetime | None:
        """Soon, unless this is overridden, since a policy may go by `context.now`."""
        return now + DEFAULT_RETRY
