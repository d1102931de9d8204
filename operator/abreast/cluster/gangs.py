"""Indexes the cached objects by gang, to assemble a `Gang` on demand and to report which gangs a change affects."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from abreast.api.grant import Grant
from abreast.api.objects import Key, Record
from abreast.api.pod import AutoscalerPlaceholder, Member, Placeholder, Pod
from abreast.api.podgroup import Cause, Phase, PodGroup, Preemption, Victim
from abreast.api.queue_rules import QueueRules
from abreast.api.slot import Slot
from abreast.cluster.index import Index
from abreast.cluster.namespace_rules import NamespaceRules
from abreast.cluster.store import either
from abreast.cluster.stores import Stores
from abreast.cluster.workloads import Workloads
from abreast.gang.attempt import is_counted
from abreast.gang.declaration import named_queue
from abreast.gang.membership import Gang
from abreast.gang.messages import why_preempted
from abreast.gang.reservation import slots
from abreast.gang.stand_ins import StandIns
from abreast.workloads.workload import Workload


class Gangs:
    def __init__(self, stores: Stores, workloads: Workloads, rules_of: Callable[[str], QueueRules]) -> None:
        self._stores, self.workloads, self._rules_of = stores, workloads, rules_of
        self._members: Index[Key, str] = Index()  # gang to UIDs
        self._placeholders: Index[Key, str] = Index()
        self._autoscaler_placeholders: Index[Key, str] = Index()
        self._finished: dict[Key, dict[str, Member]] = {}
        # A controller's UID to the UIDs of its single-pod gangs' pods that a kubelet rejected.
        self._rejected: Index[str, str] = Index()
        self._suspended: Index[Key, str] = Index()  # gang to the UIDs of the workloads suspended for it
        self._of_owner: Index[str, Key] = Index()  # an owner's UID to its gangs
        self._versions: Index[str, str] = Index()  # `Workload.version_of` to the UIDs of the workloads that have it
        self._of_claim: Index[Key, Key] = Index()
        self._in: Index[str, Key] = Index()  # namespace to its gangs
        self.quotas = NamespaceRules(stores.quotas, self._wake)
        self.budgets = NamespaceRules(stores.budgets, self._wake)
        # A victim's UID and running-since time to the gangs that preempt it.
        self._preemptors: Index[tuple[str, datetime | None], Key] = Index()
        self._victims: dict[Key, Mapping[tuple[str, datetime | None], Victim]] = {}  # by preemptor, then likewise
        self._borrowers: Index[str, Key] = Index()  # a gang's UID to those that have borrowed its drained room
        stores.pods.on_change.append(self._pod_changed)
        stores.groups.on_change.append(self._group_changed)
        stores.groups.on_malformed.append(lambda record: self._wake(record.key))
        stores.claims.on_change.append(self._claim_changed)
        stores.resource_claims.on_change.append(self._claim_changed)
        stores.priority_classes.on_change.append(lambda *_: self.priorities_changed())
        stores.workload_priorities.on_change.append(lambda *_: self.priorities_changed())
        stores.queue_aliases.on_change.append(lambda old, new: self._wake(*self._in.of(either(old, new).namespace)))
        for store in stores.workloads.values():
            store.on_change.append(self._owner_changed)

    def keys(self) -> set[Key]:
        """Returns every gang that anything in the cache refers to, including those that have no PodGroup."""
        groups, queued = self._stores.groups, self.workloads.queued_gangs()
        return {*groups.records, *groups.malformed, *self._members, *self._suspended, *self._placeholders, *queued}

    def pods_of(self, gang: Key) -> list[Member]:
        return self._members_among(self._members.of(gang))

    def _members_among(self, uids: Iterable[str]) -> list[Member]:
        return [pod for pod in map(self._stores.pods.by_uid.__getitem__, uids) if isinstance(pod, Member)]

    def grant_of(self, gang: Key) -> Grant | None:
        """The terms on which its running members were released, whatever its PodGroup says now."""
        return next((pod.grant for pod in self.pods_of(gang) if pod.grant and not pod.finished), None)

    def placeholders_of(self, gang: Key) -> list[Pod]:
        return [self._stores.pods.by_uid[uid] for uid in self._placeholders.of(gang)]

    def placeholders(self) -> list[tuple[Key, Pod]]:
        return [(gang, pod) for gang in self._placeholders for pod in self.placeholders_of(gang)]

    def autoscaler_placeholders(self) -> dict[Key, list[Pod]]:
        return {
            gang: [self._stores.pods.by_uid[uid] for uid in self._autoscaler_placeholders.of(gang)]
            for gang in self._autoscaler_placeholders
        }

    def workloads_suspended_for(self, gang: Key) -> list[Workload]:
        return [self._stores.owners[uid] for uid in self._suspended.of(gang)]

    def get(self, key: Key) -> Gang | None:
        """Assembles the gang from the cache. Returns `None` if its PodGroup is missing or malformed."""
        stores, group = self._stores, self._stores.groups.records.get(key)
        if group is None:
            return None
        attempt = group.status.attempt
        run = attempt.running_since if attempt else None
        preemptor = min(self._preemptors.of((group.uid, run)), default=None) if run else None
        victim = self._victims[preemptor][group.uid, run] if preemptor else None
        pods = self.pods_of(key)
        # Without an attempt, the PodGroup may have been made again while its members ran.
        lenders = attempt.lent_by or () if attempt else next((pod.grant.lent_by for pod in pods if pod.grant), ())
        controller = pods[0].controller if pods and pods[0].grouping == "alone" else None
        workload, templates = self.workloads.of(key, pods), list[StandIns]()
        if workload:
            workload, templates = self.workloads.templates(group, workload)
        idle = workload.idle_roles if workload else ()
        gang = Gang(
            workload=workload,
            templates=templates,
            held=self._stop_policy(key.namespace, workload, pods) if stores.queue_aliases.records else None,
            rejected_before=self._members_among(self._rejected.of(controller)) if controller else (),
            eviction=why_preempted(victim, key.namespace, preemptor) if victim and preemptor else None,
            destination=victim.moves_to if victim else None,
            pod_warning=stores.pod_warnings.get(key),
            is_draining=stores.is_draining,
            borrowed=self._borrowed_from(group) if group.status.spares else {},
            preemptor=preemptor,
            lenders=self.lenders_among(lenders, key),
            knows_users=stores.adapters.knows_users,
            rules=self._rules_of(group.spec.queue),
            serving_elsewhere=self._serving_elsewhere(pods),
            group=group,
            pods=pods,
            finished=[pod for pod in self._finished.get(key, {}).values() if pod.role not in idle],
            owners=stores.owners,
            claims=stores.claims.records,
            budgets=self.budgets.of(key.namespace),
            quotas=self.quotas.of(key.namespace),
        )
        if any(map(gang.is_foreign, gang.finished)):
            return replace(gang, finished=[pod for pod in gang.finished if not gang.is_foreign(pod)])
        return gang

    def lenders_among(self, uids: Iterable[str], borrower: Key) -> dict[str, Key]:
        """Returns the lenders whose loan still stands: those that wait, or have a spare on a node of the borrower."""
        lenders = filter(None, map(self._stores.groups.by_uid.get, uids))
        return {
            each.uid: each.key
            for each in lenders
            if _waits(each) or not {slot.node for slot in self._room_of(borrower)}.isdisjoint(each.status.spares or ())
        }

    def _room_of(self, gang: Key) -> Counter[Slot]:
        group, pods = self._stores.groups.records.get(gang), self.pods_of(gang)
        bound = Counter(Slot(pod.node, pod.requests) for pod in pods if pod.node and not pod.finished)
        return bound | slots(group.status.reservation if group else None)

    def _borrowed_from(self, lender: PodGroup) -> dict[str, Counter[str]]:
        borrowed: dict[str, Counter[str]] = {}
        for slot in (slot for each in self._borrowers.of(lender.uid) for slot in self._room_of(each).elements()):
            if slot.node in (lender.status.spares or ()):
                borrowed.setdefault(slot.node, Counter()).update(dict(slot.requests))
        return borrowed

    def with_names(self, preemption: Preemption | None) -> Preemption | None:
        """Fills in the names of the victims that still exist, which a status leaves out for other tenants."""

        def named(victim: Victim) -> Victim:
            found = self._stores.groups.by_uid.get(victim.uid) or self._stores.pods.by_uid.get(victim.uid)
            return victim.model_copy(update=found.key._asdict()) if found and not victim.name else victim

        return preemption and preemption.model_copy(update={"victims": list(map(named, preemption.victims))})

    def _stop_policy(self, namespace: str, workload: Workload | None, pods: list[Member]) -> Cause | None:
        name = (workload and workload.queue) or named_queue(pods) or ""
        alias = self._stores.queue_aliases.records.get(Key(namespace, name))
        if alias is None or (policy := alias.spec.get("stopPolicy")) in (None, "None"):
            return None
        return Cause(reason="QueueClosed", message=f"the LocalQueue {name} has stopPolicy: {policy}")

    def _serving_elsewhere(self, pods: list[Member]) -> int:
        """During a rollout, counts the bound pods of the workload's other versions, which belong to other gangs.

        An old pod that is not Ready counts too. Otherwise the rollout that fixes it could never begin.
        """
        total, own = 0, self._stores.owners.get(pods[0].controller or "") if pods else None
        # The workload's older pods may name another gang.
        if own and own.rolling and own.template_gang == pods[0].group:
            others = (gang for gang in self._of_owner.of(own.uid) if gang != pods[0].group_key)
            theirs = (pod for gang in others for pod in self._members_among(self._members.of(gang)))
            total += sum(pod.controller == own.uid and _runs(pod) for pod in theirs)
        for uid in self._other_versions(pods[0]) if pods else ():
            theirs = (pod for gang in self._of_owner.of(uid) for pod in self._members_among(self._members.of(gang)))
            bound = sum(pod.controller == uid and _runs(pod) for pod in theirs)
            total += max(bound, self._stores.owners[uid].ready)
        return total

    def _other_versions(self, pod: Member) -> list[str]:
        own = self._stores.owners.get(pod.controller or "") if pod.grouping == "owner" else None
        return [uid for uid in self._versions.of(own.version_of) if uid != own.uid] if own and own.version_of else []

    def wake_all(self) -> None:
        self.workloads.forget_templates()
        self._wake(*self._stores.groups.records)

    def wake_in(self, queues: Collection[str]) -> None:
        for key, group in self._stores.groups.records.items():
            if group.spec.queue in queues:
                self.workloads.forget_templates(key)
                self._wake(key)

    def priorities_changed(self) -> None:
        for key, group in self._stores.groups.records.items():
            if group.spec.priority_class_name or "priority_class_name" in self._rules_of(group.spec.queue).defaults:
                self._wake(key)

    def _wake(self, *gangs: Key) -> None:
        for key in gangs:
            self._stores.listener.gang_changed(key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if isinstance(old, Member) and isinstance(new, Member) and _links(old) == _links(new):
            self._wake(new.group_key)
        else:
            self._link(old, -1)
            self._link(new, 1)
        if isinstance(pod := either(old, new), Member) and _runs(old) != _runs(new):
            self._wake(*(gang for uid in self._other_versions(pod) for gang in self._of_owner.of(uid)))
        # A terminating pod may exit with 0, which must not count as a success.
        if isinstance(new, Member) and new.finished and not new.terminating:
            self._finished.setdefault(new.group_key, {})[new.uid] = new
        if isinstance(old, Member) and new is None and old.uid in self._finished.get(old.group_key, ()):
            self._forget_finished(old.group_key, [self._finished[old.group_key][old.uid]])

    def _link(self, pod: Pod | None, step: int) -> None:
        if isinstance(pod, Member):
            self._members.count(pod.group_key, pod.uid, step)
            if pod.owner:
                self._of_owner.count(pod.owner.uid, pod.group_key, step)
            if pod.rejection and pod.controller and pod.grouping == "alone":
                self._rejected.count(pod.controller, pod.uid, step)
            for name in (
                *(use.name for use in pod.footprint.claims),
                *(each.claim or "" for each in pod.resource_claims),
            ):
                self._of_claim.count(Key(pod.namespace, name), pod.group_key, step)
        elif isinstance(pod, Placeholder):
            self._placeholders.count(pod.group_key, pod.uid, step)
        elif isinstance(pod, AutoscalerPlaceholder):
            self._autoscaler_placeholders.count(pod.group_key, pod.uid, step)
        if isinstance(pod, (Member, Placeholder)):
            self._wake(pod.group_key)

    def _forget_finished(self, gang: Key, pods: list[Member]) -> None:
        """Forgets those of these finished pods that are deleted, unless the gang's status has yet to count them."""
        group = self._stores.groups.records.get(gang)
        attempt = group.status.attempt if group else None
        for pod in pods:
            deleted = pod.uid not in self._stores.pods.by_uid
            if deleted and (attempt is None or attempt.ended_at or is_counted(pod, attempt)):
                del self._finished[gang][pod.uid]
        if not self._finished.get(gang):
            self._finished.pop(gang, None)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        key = either(old, new).key
        for group, step in ((old, -1), (new, 1)):
            if group:
                self._in.count(key.namespace, key, step)
                for owner in group.status.attempt.owners if group.status.attempt else ():
                    self._of_owner.count(owner.uid, key, step)
                for lender in (group.status.attempt and group.status.attempt.lent_by) or ():
                    self._borrowers.count(lender, key, step)
                    if (found := self._stores.groups.by_uid.get(lender)) and found.status.spares:
                        self._wake(found.key)
        self._note_victims(key, new.status.preemption if new else None)
        if _waits(old) != _waits(new) or (old and old.status.spares) != (new and new.status.spares):
            self._wake(*self._borrowers.of(either(old, new).uid))
        self._forget_finished(key, list(self._finished.get(key, {}).values()))
        self._wake(key)

    def _note_victims(self, preemptor: Key, preemption: Preemption | None) -> None:
        """Wakes only the victims that have changed, since there may be thousands."""
        before, after = self._victims.pop(preemptor, {}), preemption.by_run if preemption else {}
        if after:
            self._victims[preemptor] = after
        for run in before.keys() | after.keys():
            if before.get(run) != after.get(run):
                self._preemptors.count(run, preemptor, (run in after) - (run in before))
                self._wake(*(each.key for each in [self._stores.groups.by_uid.get(run[0])] if each))

    def _claim_changed(self, old: Record | None, new: Record | None) -> None:
        self._wake(*self._of_claim.of(either(old, new).key))

    def _owner_changed(self, old: Workload | None, new: Workload | None) -> None:
        for each, step in ((old, -1), (new, 1)):
            if each and each.suspended_by:
                self._suspended.count(Key(each.namespace, each.suspended_by), each.uid, step)
                self._wake(Key(each.namespace, each.suspended_by))
            if each and each.version_of:
                self._versions.count(each.version_of, each.uid, step)
        owner = either(old, new)
        for uid in {owner.uid, *(self._versions.of(owner.version_of) if owner.version_of else ())}:
            self._wake(*self._of_owner.of(uid))
        if owner.joins:
            self._wake(Key(owner.namespace, owner.joins))


def _links(pod: Member) -> object:
    """Returns the pod's fields that the indexes depend on, to detect changes that need no reindexing."""
    return pod.uid, pod.group_key, pod.owner, pod.footprint, pod.resource_claims, pod.rejection and pod.controller


def _waits(group: PodGroup | None) -> bool:
    if group is None or group.spec.suspend or any(each.reason == "Suspended" for each in group.status.conditions):
        return False
    return group.status.phase in (None, Phase.PENDING, Phase.WAITING)


def _runs(pod: Pod | None) -> bool:
    return bool(pod and pod.node and not (pod.finished or pod.terminating))
