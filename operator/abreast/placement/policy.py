"""The interface of policies: plugins that order queues, gangs or members, admit gangs, or protect pods from
eviction.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from abreast.api.affinity import Namespaces
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Cause
from abreast.api.quantity import format_amount
from abreast.placement.demand import Demand
from abreast.placement.hints import Hints
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.usage import AdmittedGang, QueueUsage

Holder, Tenancy = AdmittedGang, QueueUsage  # the first release's names, which plugins may import

GUARANTEED, OVER_DESERVED, BEHIND = "Guaranteed", "OverDeserved", "BehindInQueue"  # reasons of a `Headroom`
DEFAULT_RETRY = timedelta(seconds=10)


class Context(NamedTuple):
    """The state that a policy may read."""

    shares: Shares
    tenancy: QueueUsage  # the admitted gangs and what they use, by queue
    namespaces: Namespaces
    now: datetime


class Headroom(NamedTuple):
    """An admission limit on one resource for one gang."""

    resource: str
    amount: float  # how much more the gang may take, in the units of `gang.total`: millicores for cpu
    reason: str  # the reason that is reported if the gang exceeds the limit
    limit: str  # describes the limit; completes "the queue ..."
    ever: float = float("inf")  # the most that the gang could take if the queue were empty
    queue: str = ""  # the queue that sets the limit, if a single queue does
    when_empty: float = float("inf")  # like `ever`, for a limit that may rise as other queues and pods change

    def describe(self, gang: Demand) -> str:
        wanted = format_amount(self.resource, gang.total[self.resource])
        spares = " with its spares" * any(pod.is_spare for pod in gang.stand_ins)
        return f"the queue {self.limit} {self.resource}, and the gang wants {wanted}{spares}"


class Policy(Hints):
    """The base class of policies. Override the hooks for the configuration lists in which the policy may be named.

    The `*_key` hooks return sort keys, and lower keys go first. A policy takes no arguments.
    """

    def queue_key(self, queue: str, context: Context) -> float:
        raise NotImplementedError

    def gang_key(self, gang: Demand, context: Context) -> float:
        raise NotImplementedError

    def member_key(self, pod: Member) -> float:
        raise NotImplementedError

    def refusal(self, gang: Demand, context: Context) -> Cause | None:
        """For `admission`: why the gang may not start, however much capacity is free."""
        return None

    def headroom(self, gang: Demand, context: Context) -> Iterable[Headroom]:
        """For `admission`: limits on what the gang may take. Called again with preemption victims removed."""
        return ()

    def protects(self, pods: Sequence[Pod], holder: AdmittedGang | None, context: Context) -> bool | datetime:
        """For `victims`: whether, or until when, these pods must not be evicted. `holder` is their gang, if any."""
        raise NotImplementedError

    def retry_at(self, gang: Demand, now: datetime) -> datetime | None:
        """By default the gang is retried soon, since a policy may depend on `context.now`."""
        return now + DEFAULT_RETRY
