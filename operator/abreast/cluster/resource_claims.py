"""Ties pods to their ResourceClaims: adds the claims to each pod's record, and tells the planner who has a claim."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from abreast.api.devices import DeviceId
from abreast.api.objects import Key, Raw
from abreast.api.pod import Member, Pod
from abreast.api.quantity import amounts, sum_requests
from abreast.api.resource_claim import (
    CLAIM_FIELDS,
    MAX_DEVICES,
    WHOLE,
    ClaimReference,
    ClaimSpec,
    DeviceRequest,
    ResourceClaim,
    WantedClaim,
)
from abreast.api.shape import CLAIMS, interned
from abreast.api.slot import Slot
from abreast.api.text import did_you_mean
from abreast.cluster.index import Index
from abreast.cluster.occupancy import Occupancy
from abreast.cluster.store import either
from abreast.cluster.stores import Stores
from abreast.placement.devices.inventory import FOREVER, GONE

P = TypeVar("P", bound=Pod)


class ResourceClaims:
    def __init__(self, stores: Stores, occupancy: Occupancy, on_change: Callable[[], None], home: str) -> None:
        """`on_change` is called when a claim's devices or users change. `home` is the operator's namespace."""
        self._stores, self._occupancy, self._on_change, self._home = stores, occupancy, on_change, home
        self._inventory, self._catalog = occupancy.devices, occupancy.devices.catalog
        self._naming: Index[Key, str] = Index()  # a claim or a template, to the UIDs of the pods that name it
        self._reserved: Index[str, Key] = Index()  # a consumer's UID to its claims
        self.reminders: Index[DeviceId, Key] = Index()
        self._unplanned: set[Key] = set()  # the claims and templates that only kube-scheduler can allocate
        stores.pods.complete = self.complete
        stores.pods.on_change.append(self._pod_changed)
        stores.resource_claims.on_change.append(self._claim_changed)
        stores.claim_templates.on_change.append(lambda old, new: self._refresh(either(old, new).key))

    def reserved_for(self, pod: Pod) -> list[ResourceClaim]:
        return [self._stores.resource_claims.records[key] for key in self._reserved.of(pod.uid)]

    def can_allocate(self, pod: Raw) -> bool:
        """Whether Abreast can allocate a new pod's claims, as far as is known. The webhook's thread calls this."""
        entries, namespace = pod["spec"].get("resourceClaims") or (), pod["metadata"].get("namespace", "")
        named = (Key(namespace, each.get(field) or "") for each in entries for field in CLAIM_FIELDS.values())
        return self._stores.has_device_api and not any(key in self._unplanned for key in named)

    def catalog_changed(self) -> None:
        for key in (*self._stores.claim_templates.records, *self._stores.resource_claims.records):
            self._check(key)
        for key in self._inventory.committed:
            self._charge_node(key)

    def complete(self, pod: P) -> P:
        """Counts the pod's devices among its requests and, for a member, puts its claims into its shape."""
        stated, served = pod.stated_requests or pod.requests, self._stores.device_resources
        asks = pod.resource_claims or (served and any(name in served for name, _ in stated))
        if not (asks or pod.stated_requests) or type(pod) not in (Pod, Member):
            return pod
        requests, claims, problems = Counter[str](), list[WantedClaim](), list[str]()
        for name, amount in stated:
            if name in served:
                claims.append(self._for_extended(name, amount))
            requests[self._catalog.resource_of[self._catalog.class_of[name]] if name in served else name] += amount
        distinct = {(each.claim, each.template and each.entry): each for each in pod.resource_claims}
        for reference in distinct.values() if self._stores.has_device_api else ():
            found = self._wanted(pod, reference)
            problems += [found] if isinstance(found, str) else []
            claims += [found] if isinstance(found, WantedClaim) else []
        total = amounts(requests + sum_requests(each.sized for each in claims))
        if not isinstance(pod, Member):
            return replace(pod, requests=total, stated_requests=stated)
        shape = pod.stated_shape or pod.shape
        unmodelled = CLAIMS if pod.resource_claims and not self._stores.has_device_api else None
        if objection := next(filter(None, (self._catalog.objection(each.spec) for each in claims)), None):
            unmodelled, claims = (
                objection,
                [each._replace(spec=ClaimSpec((), unread=objection), extended="") for each in claims],
            )
        problem = problems[0] if problems else None
        whole = replace(
            shape,
            requests=total,
            claims=tuple(claims),
            claim_problem=problem,
            unmodelled=shape.unmodelled or unmodelled,
        )
        known = self._stores.resource_claims.records
        awaits = self._stores.has_device_api and any(
            each.template and Key(pod.namespace, each.claim or "") not in known for each in pod.resource_claims
        )
        return replace(
            pod, requests=total, stated_requests=stated, shape=interned(whole), stated_shape=shape, awaits_claim=awaits
        )

    def _for_extended(self, resource: str, amount: int) -> WantedClaim:
        """kube-scheduler makes such a claim itself. Under the class's own name it does so on every node."""
        device_class = self._catalog.class_of[resource]
        spec = ClaimSpec(((DeviceRequest("request", device_class, amount),),))
        return WantedClaim(f" {resource}", spec, extended=resource)

    def _wanted(self, pod: Pod, reference: ClaimReference) -> WantedClaim | str | None:
        """Returns the claim, or what is wrong with it. `None` means that it has yet to show in the cache."""
        stores, (entry, name, template) = self._stores, reference
        claim = stores.resource_claims.records.get(Key(pod.namespace, name or ""))
        source = claim or stores.claim_templates.records.get(Key(pod.namespace, template or ""))
        if source is None:
            kind, missing = ("ResourceClaimTemplate", template) if template else ("ResourceClaim", name)
            return None if template and name else missing and f"needs the {kind} {missing}, which does not exist"
        if source.terminating and isinstance(pod, Member) and pod.gated:
            return f"needs the ResourceClaim {name}, which is being deleted"
        if wanted := self._missing_class(source.spec):
            return f"needs the DeviceClass {wanted}, which does not exist{did_you_mean(wanted, self._catalog.classes)}"
        fewest, most = self._device_counts(source.spec)
        # Something else may have allocated a pod's own claim. It is then taken as it is, like one that pods share.
        is_given = claim and claim.allocation and not (claim.consumers and claim.ends_with_its_pods)
        if not template or (is_given and isinstance(pod, Member) and pod.gated):
            return WantedClaim(entry, source.spec, shared=name or "", unsized=amounts(most))
        return WantedClaim(entry, source.spec, template=template, sized=amounts(fewest), unsized=amounts(most - fewest))

    def _device_counts(self, spec: ClaimSpec) -> tuple[Counter[str], Counter[str]]:
        """The fewest and the most devices that the claim may get, by resource."""
        fewest, most = Counter[str](), Counter[str]()
        for choices in spec.requests if not spec.unread else ():
            counts = list(map(self._counts_of, choices))
            if len({resource for resource, _, _ in counts}) == 1:
                fewest[counts[0][0]] += min(low for _, low, _ in counts)
            worst: Counter[str] = Counter()
            for resource, _, high in counts:
                worst |= {resource: high}
            most += worst
        return fewest, most

    def _counts_of(self, request: DeviceRequest) -> tuple[str, int, int]:
        resource = self._catalog.resource_of[request.device_class]
        if request.admin_access or request.number is not None:
            number = 0 if request.admin_access else request.number or 0
            return resource, number, number
        fewest, most = self._catalog.sizes().get(request.device_class, (1, 1))
        is_narrower = request.selectors or request.capacity or self._catalog.uncountable[request.device_class]
        return resource, 1 if is_narrower else fewest, min(most, MAX_DEVICES)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (old and old.resource_claims) != (new and new.resource_claims):
            for pod, step in ((old, -1), (new, 1)):
                for key in _named_by(pod) if pod else ():
                    self._naming.count(key, either(old, new).uid, step)
        if _standing(old) != _standing(new):
            for key in self._reserved.of(either(old, new).uid):
                self._put(key)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        key = either(old, new).key
        for claim, step in ((old, -1), (new, 1)):
            if claim and claim.reminder_of and key.namespace == self._home:
                self.reminders.count(claim.reminder_of, key, step)
            for each in claim.consumers if claim else ():
                self._reserved.count(each.uid, key, step)
        if (old and old.allocation) or (new and new.allocation):
            self._put(key)
        self._refresh(key)

    def _put(self, key: Key) -> None:
        claim = self._stores.resource_claims.records.get(key)
        if claim is None or claim.allocation is None or (claim.reminder_of and key.namespace == self._home):
            self._inventory.put_claim(key, None, frozenset())
        else:
            self._inventory.put_claim(key, claim.allocation, self._users(claim))
        self._charge_node(key)
        self._on_change()

    def _charge_node(self, key: Key) -> None:
        """Counts the devices of a claim that is no pod's own, since those are in no pod's requests."""
        committed, slots = self._inventory.committed.get(key), Counter[Slot]()
        pods = [pod for uid in committed.users if (pod := self._stores.pods.by_uid.get(uid))] if committed else []
        is_named = any(each.claim == key.name and not each.template for pod in pods for each in pod.resource_claims)
        if committed and (is_named or committed.users == {FOREVER}) and (node := committed.allocation.node):
            requests = self._stores.resource_claims.records[key].spec.requests
            resources = {
                each.name: self._catalog.resource_of.get(each.device_class) for some in requests for each in some
            }
            used = (resources.get(each.request) for each in committed.allocation.uses if each.consumed == WHOLE)
            slots[Slot(node, amounts(Counter(filter(None, used))))] = 1
        lasts = bool(committed and (FOREVER in committed.users or any(pod.lasting for pod in pods)))
        self._occupancy.put_claim(key, slots, lasting=lasts)

    def _users(self, claim: ResourceClaim) -> frozenset[str]:
        pods = self._stores.pods.by_uid
        standings = {
            each.uid: _standing(pods.get(each.uid)) if each.resource == "pods" else FOREVER for each in claim.consumers
        }
        kinds = set(standings.values())
        if claim.ends_with_its_pods and kinds and kinds <= {"gated", GONE}:
            return frozenset() if "gated" in kinds else frozenset([GONE])
        running = {uid for uid, each in standings.items() if each == "released"}
        is_freed_with_them = claim.ends_with_its_pods and running and kinds <= {"released", GONE}
        return frozenset(running if is_freed_with_them else running | {FOREVER})

    def _refresh(self, key: Key) -> None:
        self._check(key)
        self._stores.pods.refresh(self._naming.of(key))

    def _check(self, key: Key) -> None:
        source = self._stores.claim_templates.records.get(key) or self._stores.resource_claims.records.get(key)
        is_unplanned = source and not self._missing_class(source.spec) and self._catalog.objection(source.spec)
        (self._unplanned.add if is_unplanned else self._unplanned.discard)(key)

    def _missing_class(self, spec: ClaimSpec) -> str | None:
        wanted = (each.device_class for choices in spec.requests for each in choices if not spec.unread)
        return next((name for name in wanted if name not in self._catalog.classes), None)


def _named_by(pod: Pod) -> Iterator[Key]:
    return (Key(pod.namespace, name) for each in pod.resource_claims for name in each[1:] if name)


def _standing(pod: Pod | None) -> str:
    if pod is None or pod.finished:
        return GONE
    return "gated" if isinstance(pod, Member) and pod.gated else "released"
