"""Finds the workload from which a gang is made, and keeps the stand-ins: models of the pods that it will create."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from abreast.api.objects import Key, Raw
from abreast.api.pod import Member, Pod
from abreast.api.pod_defaults import PodDefaults
from abreast.api.podgroup import MAX_MEMBERS, PodGroup
from abreast.api.resource_claim import ResourceClaim
from abreast.cluster.index import Index
from abreast.cluster.store import either
from abreast.cluster.stores import Stores
from abreast.gang.stand_ins import StandIns, stand_ins_of
from abreast.workloads.workload import Workload


class _Templates(NamedTuple):
    basis: object  # all that they were made from
    stand_ins: list[StandIns]
    problem: str | None
    claims: frozenset[Key] = frozenset()  # the ResourceClaims and templates that they name


class Workloads:
    def __init__(self, stores: Stores, parse_pod: Callable[[Raw], Pod]) -> None:
        self._stores, self._parse_pod = stores, parse_pod
        self.defaults = PodDefaults(
            stores.limit_ranges.records, stores.priority_classes.records, stores.runtime_classes.records
        )
        self._of_gang: Index[Key, str] = Index()  # `Workload.gang` to UIDs
        self._children: Index[str, str] = Index()  # a parent's UID to those of its children that have pod sets
        self._templates: dict[Key, _Templates] = {}
        self._named_claims: set[Key] = set()  # at least those that the templates name
        for store in stores.workloads.values():
            store.on_change.append(self._workload_changed)
        for defaults in (stores.limit_ranges, stores.priority_classes, stores.runtime_classes):
            defaults.on_change.append(lambda old, new: self._defaults_changed(either(old, new).namespace))
        for claims in (stores.resource_claims, stores.claim_templates):
            claims.on_change.append(self._claim_changed)
        stores.groups.on_change.append(self._group_changed)

    def queued_gangs(self) -> list[Key]:
        owners = self._stores.owners
        return [key for key in self._of_gang if any(owners[uid].queued for uid in self._of_gang.of(key))]

    def of(self, gang: Key, pods: Sequence[Member] = ()) -> Workload | None:
        """Returns the gang's workload, with the pod sets of its child, if its kind has one."""
        owners, group = self._stores.owners, self._stores.groups.records.get(gang)
        found = [owners[uid] for uid in self._of_gang.of(gang) if owners[uid].groups is None]
        prefix, _, number = gang.name.rpartition("-")
        if not found and number.isdecimal():
            uids = self._of_gang.of(Key(gang.namespace, prefix))
            found = [owners[uid] for uid in uids if owners[uid].groups is not None]
        for workload in found:
            is_derived = group is None or group.made_for_minimum is not None
            is_owner = group is not None and workload.uid in group.owner_uids
            if workload.queued or (is_derived and (is_owner or any(pod.grouping != "label" for pod in pods))):
                return self._with_child(workload)
        return None

    def child_of(self, workload: Workload) -> Workload | None:
        kind = workload.kind.description.child
        children = (self._stores.owners[uid] for uid in self._children.of(workload.uid)) if kind else ()
        living = (each for each in children if each.kind.name == kind and each.outcome != "Gone")
        return max(living, key=lambda each: each.created, default=None)

    def templates(self, group: PodGroup, workload: Workload) -> tuple[Workload, list[StandIns]]:
        """Returns the stand-ins for the workload's pod sets, and the workload with any problem that they show."""
        observed = (group.status.attempt.observed_pods if group.status.attempt else None) or ()
        basis, known = (workload.uid, workload.pod_sets, observed), self._templates.get(group.key)
        if workload.outcome:
            self._templates.pop(group.key, None)
            return workload, []
        if known is None or known.basis != basis:
            try:
                made = list(stand_ins_of(workload, group.key, self.defaults, self._parse, observed))
                named = (name for each in made for reference in each.model.resource_claims for name in reference[1:])
                known = _Templates(basis, made, None, frozenset(Key(group.namespace, name or "") for name in named))
            except (ValueError, KeyError, TypeError, AttributeError) as error:  # a CRD may let anything through
                detail = str(error) if isinstance(error, ValueError) else f"a pod template is malformed ({error!r})"
                known = _Templates(basis, [], detail)
            self._templates[group.key] = known
            self._named_claims |= known.claims
        return replace(workload, problem=known.problem) if known.problem else workload, known.stand_ins

    def forget_templates(self, gang: Key | None = None) -> None:
        """Of one gang, or of all."""
        if gang:
            self._templates.pop(gang, None)
        else:
            self._templates.clear()

    def _parse(self, raw: Raw) -> Pod:
        return self._stores.pods.complete(self._parse_pod(raw))

    def _with_child(self, workload: Workload) -> Workload:
        if (child := self.child_of(workload)) is None:
            return workload
        roles = {each.role for each in child.pod_sets}
        return replace(
            workload,
            pod_sets=[
                *child.pod_sets,
                *(each for each in workload.pod_sets if each.role not in roles and not each.first),
            ],
            idle_roles=child.idle_roles,
            stage=child.stage,
            stated_spec=child.stated_spec | workload.stated_spec if not workload.pod_sets else workload.stated_spec,
            problem=workload.problem or child.problem,
        )

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for each, step in ((old, -1), (new, 1)):
            if each and each.gang:
                self._of_gang.count(Key(each.namespace, each.gang), each.uid, step)
                if each.parent:
                    self._children.count(each.parent.uid, each.uid, step)
        parent = either(old, new).parent
        for each in (old, new, self._stores.owners.get(parent.uid) if parent and either(old, new).gang else None):
            for name in _gangs_of(each) if each else ():
                self._stores.listener.gang_changed(Key(either(old, new).namespace, name))

    def _defaults_changed(self, namespace: str) -> None:
        for key in [key for key in self._templates if namespace in ("", key.namespace)]:
            del self._templates[key]
            self._stores.listener.gang_changed(key)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        named, is_same = (
            either(old, new).key,
            old and new and (old.spec, old.terminating) == (new.spec, new.terminating),
        )
        if is_same or named not in self._named_claims:
            return
        self._named_claims.remove(named)
        for key in [key for key, each in self._templates.items() if named in each.claims]:
            del self._templates[key]
            self._stores.listener.gang_changed(key)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if old and not new:
            self._templates.pop(old.key, None)


def _gangs_of(workload: Workload) -> list[str]:
    if workload.groups is None:
        return [workload.gang] if workload.gang else []
    return [f"{workload.gang}-{number}" for number in range(min(workload.groups, MAX_MEMBERS))]
