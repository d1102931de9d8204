"""A gang as it stands at one moment: its PodGroup and its pods, sorted by state."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache

from abreast.api import names
from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.api.podgroup import MAX_MEMBERS, Cause, PodGroup, PodGroupSpec
from abreast.api.policy import Budget, Quota
from abreast.api.slot import Slot
from abreast.api.storage import Claim
from abreast.gang.minimum import Minimum
from abreast.workloads.kind import Workload
from abreast.workloads.registry import is_watched


def is_live(pod: Member, owners: Mapping[str, Workload]) -> bool:
    """A pod whose owner has ended is about to be deleted, so it is no member any more."""
    if pod.finished or pod.terminating:
        return False
    if pod.owner is None or not is_watched(pod.owner):
        return True
    return pod.owner.uid in owners and owners[pod.owner.uid].outcome is None


def workloads_of(members: Sequence[Member], owners: Mapping[str, Workload]) -> list[Workload]:
    """The members' owners that we watch, and their own owners if we watch those."""
    found = [owners[uid] for uid in dict.fromkeys(pod.owner.uid for pod in members if pod.owner) if uid in owners]
    parents = dict.fromkeys(owner.parent.uid for owner in found if owner.parent)
    return found + [owners[uid] for uid in parents if uid in owners]


def rank_order(pod: Member) -> tuple[object, ...]:
    """Lowest rank first. Pods without a rank go by age, then by name, with worker-2 before worker-10."""
    return (pod.rank is None, pod.rank or 0, pod.created, _padded(pod.name) if pod.rank is None else pod.name)


def _padded(name: str) -> str:
    stem = name.rstrip("0123456789")  # members share it, and mostly end in a number
    return _padded_stem(stem) + name[len(stem) :].zfill(12 * (stem != name))


@lru_cache(maxsize=MAX_MEMBERS)
def _padded_stem(stem: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), stem)


@dataclass(frozen=True)
class Gang:
    group: PodGroup
    pods: Sequence[Member]  # all that name the group, in any state
    finished: Sequence[Member] = ()  # those that ended by themselves, also if they have been deleted since
    owners: Mapping[str, Workload] = field(default_factory=dict)  # by UID; may hold other gangs' too
    budgets: Sequence[Budget] = ()
    quotas: Sequence[Quota] = ()
    eviction: Cause | None = None  # why it must give up its room, if it must
    claims: Mapping[Key, Claim] = field(default_factory=dict)  # may hold other gangs' too
    rejected_before: Sequence[Member] = ()  # for a gang of one: the pods of its controller that a kubelet rejected
    serving_elsewhere: int = 0  # in a rollout: the bound pods of its workload's other versions
    missing_claim: str | None = None  # in words: a ResourceClaim, or a template of one, that a member waits for

    @property
    def key(self) -> Key:
        return self.group.key

    @cached_property
    def spec(self) -> PodGroupSpec:
        """With the terms on which its pods were released, which outlast a PodGroup that is deleted and made again."""
        granted = (pod for pod in self.pods if pod.grant and not pod.finished)
        pod = min(granted, key=lambda each: each.terminating, default=None)
        if pod is None or pod.grant is None:
            return self.group.spec
        # A run that is over stays in its queue's account, but its time limit does not bind the next.
        grant = pod.grant._replace(max_runtime_seconds=0) if pod.terminating else pod.grant
        return grant.imposed_on(self.group.spec)

    @property
    def limited_since(self) -> datetime | None:
        """What the run time of its released members counts from, if they have a limit."""
        return min((pod.grant.since for pod in self.placed if pod.grant and pod.grant.since), default=None)

    @cached_property
    def members(self) -> list[Member]:
        return sorted((pod for pod in self.pods if is_live(pod, self.owners)), key=rank_order)

    @cached_property
    def present(self) -> list[Member]:
        """The members that count: one that another controller still gates is not ready for release."""
        return [pod for pod in self.members if pod.gates in ((), (names.GATE,))]

    @cached_property
    def waiting(self) -> list[Member]:
        """Behind our gate and no other, and within the most members that the gang may run."""
        places = max(self.most_members - len(self.placed), 0)
        gated = [pod for pod in self.present if pod.gated]
        if len(gated) <= places or not self.spec.min_role_member:
            return gated[:places]
        missing = Minimum(self.spec.min_member, self.spec.min_role_member).after(self.placed)
        needed = missing.choose(pod.role for pod in gated)
        first = sorted(range(len(gated)), key=lambda index: not needed[index])[:places]
        return [gated[index] for index in sorted(first)]

    @property
    def most_members(self) -> int:
        return self.spec.max_member or MAX_MEMBERS

    @cached_property
    def placed(self) -> list[Member]:
        """Bound, or released and on the way to their node."""
        return [pod for pod in self.members if pod.node or pod.pin]

    @cached_property
    def bound(self) -> list[Member]:
        return [pod for pod in self.placed if pod.node]

    @cached_property
    def occupied(self) -> Counter[Slot]:
        """By the pods that no longer wait for us, terminating ones too."""
        gone_on = (pod for pod in self.pods if (pod.node or pod.pin or pod.nominated) and not pod.gated)
        return Counter(Slot(site, pod.requests) for pod in gone_on if (site := pod.site))

    @cached_property
    def ungated(self) -> list[Member]:
        """Created without our gate, so kube-scheduler treats them as it does any pod."""
        return [pod for pod in self.members if not pod.gated and not pod.pin]

    @cached_property
    def provisioning(self) -> list[tuple[Member, Claim]]:
        """Members on their way that can't be bound until a claim has its volume."""
        ours_to_bind = [pod for pod in self.waiting if pod.direct] if self.group.status.reservation else []
        uses = ((pod, use) for pod in self.placed + ours_to_bind if not pod.node for use in pod.footprint.claims)
        claims = ((pod, self.claims.get(Key(pod.namespace, use.name))) for pod, use in uses)
        return [(pod, claim) for pod, claim in claims if claim and claim.selected_node and not claim.bound]

    @cached_property
    def rejected(self) -> list[Member]:
        """Bound, and then refused by the kubelet. The newest is the last."""
        return sorted((pod for pod in self.finished if pod.rejection), key=lambda pod: (pod.created, pod.name))

    @cached_property
    def workloads(self) -> list[Workload]:
        return workloads_of(self.members, self.owners)

    @cached_property
    def suspendable(self) -> frozenset[str]:
        """The UIDs of the owners that a stop suspends. The members of any other are evicted."""
        return frozenset(each.uid for each in self.workloads if each.suspendable)

    def workload_of(self, pod: Member) -> Workload | None:
        return self.owners.get(pod.owner.uid) if pod.owner else None
