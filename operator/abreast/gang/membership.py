"""Defines `Gang`, a snapshot of a PodGroup and its pods, with the pods classified by state."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import filterfalse

from abreast.api import names
from abreast.api.objects import Key
from abreast.api.pod import Member, pod_slots
from abreast.api.podgroup import MAX_MEMBERS, MAX_SECONDS, Cause, PodGroup, PodGroupSpec, ReservedRoom
from abreast.api.policy import Budget, Quota
from abreast.api.queue_rules import QueueRules
from abreast.api.slot import Slot
from abreast.api.storage import Claim
from abreast.gang.minimum import Minimum
from abreast.gang.stand_ins import StandIns
from abreast.workloads.registry import is_watched
from abreast.workloads.workload import Workload


def is_live(pod: Member, owners: Mapping[str, Workload]) -> bool:
    """Whether the pod counts as a member. A pod whose owner has ended does not, as it is about to be deleted."""
    if pod.finished or pod.terminating:
        return False
    if pod.owner and (owner := owners.get(pod.owner.uid)):
        return owner.outcome is None
    return not (pod.owner and is_watched(pod.owner))


def lineage(workload: Workload | None, owners: Mapping[str, Workload]) -> list[Workload]:
    """Returns the workload and its watched ancestors, the outermost last."""
    found: dict[str, Workload] = {}
    while workload and workload.uid not in found:
        found[workload.uid], workload = workload, owners.get(workload.parent.uid) if workload.parent else None
    return list(found.values())


def workloads_of(members: Sequence[Member], owners: Mapping[str, Workload]) -> list[Workload]:
    """Returns the watched workloads that own these members, followed by the watched owners of those workloads."""
    found = [owners[uid] for uid in dict.fromkeys(pod.owner.uid for pod in members if pod.owner) if uid in owners]
    parents = dict.fromkeys(owner.parent.uid for owner in found if owner.parent)
    return found + [owners[uid] for uid in parents if uid in owners]


def rank_order(pod: Member) -> tuple[object, ...]:
    """Lowest rank first. Pods without a rank go by age, then by name, with worker-2 before worker-10."""
    return (pod.rank is None, pod.rank or 0, pod.created, _padded(pod.name) if pod.rank is None else pod.name)


def _padded(name: str) -> str:
    stem = name.rstrip("0123456789")  # cached separately: members mostly share a stem and differ in a final number
    return _padded_stem(stem) + name[len(stem) :].zfill(12 * (stem != name))


@lru_cache(maxsize=MAX_MEMBERS)
def _padded_stem(stem: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), stem)


@dataclass(frozen=True)
class Gang:
    """A PodGroup, its pods and the related objects, at one moment.

    A member is released when Abreast removes its scheduling gate. Its `pin` is the node that Abreast chose for it.
    """

    group: PodGroup
    pods: Sequence[Member]  # every pod that names the group, in any state
    finished: Sequence[Member] = ()  # pods that succeeded or failed by themselves, even if deleted since
    owners: Mapping[str, Workload] = field(default_factory=dict)  # by UID; may include other gangs' workloads
    budgets: Sequence[Budget] = ()
    quotas: Sequence[Quota] = ()
    eviction: Cause | None = None  # set if the gang must give up its capacity, as when it is preempted
    claims: Mapping[Key, Claim] = field(default_factory=dict)  # may include other gangs' PersistentVolumeClaims
    # For a single-pod gang: other pods of the same controller that a kubelet rejected.
    rejected_before: Sequence[Member] = ()
    serving_elsewhere: int = 0  # during a rollout: how many pods of the workload's other versions are bound
    held: Cause | None = None  # set if another scheduler's queue that it names is stopped
    workload: Workload | None = None  # the workload from which the PodGroup is made
    templates: Sequence[StandIns] = ()  # one for each of that workload's pod sets
    stand_ins: Sequence[Member] = ()  # for the members that the workload will create when it is resumed
    preemptor: Key | None = None  # the gang for which it is being preempted
    lenders: Mapping[str, Key] = field(default_factory=dict)  # by UID: the waiting gangs whose room it has borrowed
    knows_users: bool = True  # false with no webhook, since anyone could then have written the user annotation
    pod_warning: tuple[str, str] | None = None  # a member's UID, and its last warning event
    is_draining: Callable[[str], bool] = lambda node: False
    destination: list[ReservedRoom] | None = None  # if `eviction` moves it
    borrowed: Mapping[str, Counter[str]] = field(default_factory=dict)  # by node of a spare: what is lent there
    rules: QueueRules = field(default_factory=QueueRules)

    @property
    def key(self) -> Key:
        return self.group.key

    @cached_property
    def asked(self) -> PodGroupSpec:
        """The terms on which it would start now: the PodGroup's spec, completed by its queue."""
        group, attempt = self.group, self.group.status.attempt
        spec = self.rules.complete(group.spec, group.made_for_spec, self.deadline)
        # A workload's own limit can be raised later. That must not keep room which it got by that limit.
        if attempt and attempt.backfilled and 0 < self.deadline < (spec.max_runtime_seconds or math.inf):
            return spec.model_copy(update={"max_runtime_seconds": self.deadline})
        return spec

    @cached_property
    def spec(self) -> PodGroupSpec:
        """`asked`, overridden by the terms recorded on its released pods.

        Those terms still apply if the PodGroup is deleted and created again, or if its queue is edited.
        """
        granted = (pod for pod in self.pods if pod.grant and not pod.finished)
        pod = min(granted, key=lambda each: each.terminating, default=None)
        if pod is None or pod.grant is None:
            return self.asked
        if pod.terminating:  # it still counts against its queue, but its time limit must not apply to the next run
            return pod.grant._replace(max_runtime_seconds=0).imposed_on(self.asked)
        if self.asked is self.group.spec:
            return pod.grant.imposed_on(self.asked)
        own_limit = {"max_runtime_seconds": self.group.spec.max_runtime_seconds}
        spec = pod.grant.imposed_on(self.asked.model_copy(update=own_limit))
        return self.asked if spec == self.asked else spec

    @property
    def submitter(self) -> str | None:
        """Who created its workload or else its oldest member, if that is known."""
        if not self.knows_users:
            return None
        pod = min(self.members, key=lambda each: each.created, default=None)
        owner = self.owners.get(pod.controller or "") if pod else None
        sources = [*lineage(self.workload, self.owners), pod and pod.grant, pod, *lineage(owner, self.owners)]
        return next((each.user for each in sources if each and each.user), None)

    @cached_property
    def deadline(self) -> int:
        """Its workloads' own time limit, such as a Job's activeDeadlineSeconds, or 0."""
        owners = [self.whole] if self.whole else map(self.owners.get, {pod.controller or "" for pod in self.members})
        limits = [(each and each.deadline) or 0 for each in owners]
        return min(max(limits), MAX_SECONDS) if min(limits, default=0) > 0 else 0

    @cached_property
    def stop_seconds(self) -> int:
        """How long its members may take to stop."""
        longest = max((pod.grace_seconds for pod in (*self.members, *self.stand_ins)), default=0)
        return min(longest, self.rules.max_grace or MAX_SECONDS)

    @cached_property
    def can_requeue(self) -> bool:
        """Whether it can be stopped and started again at no cost in retries."""
        if any(each.stop_hazard for each in self.workloads):
            return False
        return bool(self.queued) or all(pod.lasting or pod.controller in self.suspendable for pod in self.members)

    @property
    def limited_since(self) -> datetime | None:
        """When the released members' run time began to count, if they have a time limit."""
        return min((pod.grant.since for pod in self.placed if pod.grant and pod.grant.since), default=None)

    @cached_property
    def members(self) -> list[Member]:
        """The live pods, in rank order: those that are not finished or terminating, and whose owner has not ended."""
        if self.workload and self.workload.outcome:
            return []
        idle = self.workload.idle_roles if self.workload else ()
        live = (pod for pod in self.pods if is_live(pod, self.owners) and pod.role not in idle)
        return sorted(filterfalse(self.is_foreign, live) if self.queued else live, key=rank_order)

    def is_foreign(self, pod: Member) -> bool:
        """Whether the pod names a queued workload's gang, and is known not to come from that workload."""
        if self.queued is None or self._is_descendant(pod):
            return False
        if pod.controller is None:  # not every custom controller marks its pods as its own
            is_from_template = names.WORKLOAD_LABEL in pod.labels and pod.created >= self.queued.created
            return self.queued.kind.owns_pods or not is_from_template
        line = lineage(self.owners.get(pod.controller), self.owners)
        return bool(line) and line[-1].parent is None

    def _is_descendant(self, pod: Member) -> bool:
        """Whether the gang's workload owns the pod, directly or through other workloads or one of the gang's pods."""
        owner = self._controllers.get(pod.controller or "", pod.controller) if pod.controller_kind == "Pod" else None
        line = lineage(self.owners.get(owner or pod.controller or ""), self.owners)
        return self.workload is not None and any(each.uid == self.workload.uid for each in line)

    @cached_property
    def _controllers(self) -> dict[str, str | None]:
        return {pod.uid: pod.controller for pod in self.pods}

    @cached_property
    def leftovers(self) -> list[Member]:
        """The released pods that run on and are no members, since their workload has ended or was replaced."""
        if self.workload is None or len(self.members) == len(self.pods):
            return []
        members = {pod.uid for pod in self.members}
        return [pod for pod in self.pods if pod.pin and not (pod.uid in members or pod.finished or pod.terminating)]

    @cached_property
    def present(self) -> list[Member]:
        """The members and stand-ins that count towards the minimum, without those that another controller gates."""
        return [*(pod for pod in self.members if pod.gates in ((), (names.GATE,))), *self.stand_ins]

    @cached_property
    def waiting(self) -> list[Member]:
        """The members that wait only for Abreast to release them, up to the gang's maximum size."""
        places = max(self.most_members - len(self.placed), 0)
        gated = [pod for pod in self.present if pod.gated and pod.uid not in self.missing_claims]
        if len(gated) <= places or not self.spec.min_role_member:
            return gated[:places]
        missing = Minimum(self.spec.min_member, self.spec.min_role_member).after(self.placed)
        needed = missing.choose(pod.role for pod in gated)
        first = sorted(range(len(gated)), key=lambda index: not needed[index])[:places]
        return [gated[index] for index in sorted(first)]

    @cached_property
    def missing_claims(self) -> dict[str, str]:
        """By UID: why a gated member can't be planned until a ResourceClaim or a DeviceClass appears.

        Just after a workload is resumed its room is reserved already, so a claim that has yet to be made is no reason.
        """
        attempt = self.group.status.attempt
        is_resuming = self.queued and not (self.placed or (attempt and attempt.waits_at_gate))
        found = {}
        for pod in self.present:
            if pod.shape.claim_problem and pod.gated:
                found[pod.uid] = f"{pod.name} {pod.shape.claim_problem}"
            elif pod.awaits_claim and pod.gated and not (is_resuming or pod.is_stand_in):
                found[pod.uid] = f"{pod.name} waits for Kubernetes to make its ResourceClaim; its events may say more"
        return found

    @property
    def most_members(self) -> int:
        return self.spec.max_member or MAX_MEMBERS

    @cached_property
    def placed(self) -> list[Member]:
        """The members that are bound, or released and about to be bound."""
        return [pod for pod in self.members if pod.node or pod.pin]

    @cached_property
    def bound(self) -> list[Member]:
        return [pod for pod in self.placed if pod.node]

    @property
    def is_finishing(self) -> bool:
        """Whether the containers of all its members have ended well, and only the pods' phases lag."""
        return bool(self.members) and all(pod.has_succeeded for pod in self.members)

    @cached_property
    def occupied(self) -> Counter[Slot]:
        """The capacity taken by the gang's pods that are past the gate, including terminating pods."""
        gone_on = (pod for pod in self.pods if (pod.node or pod.pin or pod.nominated) and not pod.gated)
        return pod_slots(gone_on)

    @cached_property
    def ungated(self) -> list[Member]:
        """The members that were created without Abreast's gate, which kube-scheduler treats like any other pod."""
        return [pod for pod in self.members if not pod.gated and not pod.pin]

    @cached_property
    def provisioning(self) -> list[tuple[Member, Claim]]:
        """The members about to be bound that wait for a volume to be provisioned, each with its claim."""
        ours_to_bind = [pod for pod in self.waiting if pod.direct] if self.group.status.reservation else []
        uses = ((pod, use) for pod in self.placed + ours_to_bind if not pod.node for use in pod.footprint.claims)
        claims = ((pod, self.claims.get(Key(pod.namespace, use.name))) for pod, use in uses)
        return [(pod, claim) for pod, claim in claims if claim and claim.selected_node and not claim.bound]

    @cached_property
    def rejected(self) -> list[Member]:
        """The pods that were bound and then rejected by the kubelet, oldest first."""
        return sorted((pod for pod in self.finished if pod.rejection), key=lambda pod: (pod.created, pod.name))

    @cached_property
    def workloads(self) -> list[Workload]:
        found = workloads_of(self.members, self.owners)
        own = self.workload
        return [own, *(each for each in found if each.uid != own.uid)] if own else found

    @property
    def queued(self) -> Workload | None:
        """The gang's workload, if that has no pods while it waits."""
        return self.workload if self.workload and self.workload.queued else None

    @property
    def whole(self) -> Workload | None:
        """The gang's workload, if it has no other gang."""
        return self.workload if self.workload and self.workload.groups is None else None

    @cached_property
    def stopped_through(self) -> dict[str, Workload]:
        """By the UID of a member's owner: the workload that is suspended to stop it. Other members are evicted."""
        found = {}
        for uid, pod in {pod.owner.uid: pod for pod in self.members if pod.owner}.items():
            whole = self.whole if self._is_descendant(pod) else None
            line = lineage(whole or self.owners.get(uid), self.owners)
            # Suspending a workload whose pods are in other gangs too would stop those.
            is_ours = whole or any(each.joins == self.key.name for each in line)
            if line and line[-1].suspendable and (is_ours or line[-1].kind.owns_pods):
                found[uid] = line[-1]
        return found

    @cached_property
    def suspendable(self) -> frozenset[str]:
        """The UIDs of the owners whose pods are stopped by a suspension."""
        return frozenset(self.stopped_through)

    def workload_of(self, pod: Member) -> Workload | None:
        return self.owners.get(pod.owner.uid) if pod.owner else None
