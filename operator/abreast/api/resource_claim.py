"""Parses what pods ask for under Dynamic Resource Allocation (DRA): ResourceClaims and their templates."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from abreast.api import names
from abreast.api.devices import DeviceId, parse_selectors
from abreast.api.objects import Raw, Record, identity
from abreast.api.quantity import Amounts, parse_milli
from abreast.api.selectors import NodeTerm, Toleration, parse_node_term, parse_toleration

FINALIZER = "resource.kubernetes.io/delete-protection"
MAX_DEVICES = 32  # in one claim
MAX_CONSUMERS = 256  # of one claim
# For each kind, the field of a pod's spec.resourceClaims entry that names an object of that kind.
CLAIM_FIELDS = {"ResourceClaim": "resourceClaimName", "ResourceClaimTemplate": "resourceClaimTemplateName"}

_GENERATED = "resource.kubernetes.io/pod-claim-name"
_REQUEST_FIELDS = {"name", "deviceClassName", "selectors", "allocationMode", "count"}
_REQUEST_FIELDS |= {"adminAccess", "tolerations", "capacity"}

Consumed = tuple[tuple[str, int], ...]
"""Amounts of a device's capacities, in thousandths."""
WHOLE: Consumed = (("", 0),)  # what a claim takes of a device that is not shared


class DeviceRequest(NamedTuple):
    name: str  # REQUEST, or REQUEST/ALTERNATIVE under firstAvailable
    device_class: str
    number: int | None = 1  # `None` means all that match
    selectors: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    capacity: Consumed = ()
    admin_access: bool = False


class Constraint(NamedTuple):
    attribute: str
    distinct: bool  # the devices must all differ in it; otherwise they must all agree
    requests: tuple[str, ...]

    def covers(self, request: str) -> bool:
        return not self.requests or request in self.requests or request.partition("/")[0] in self.requests


class ClaimSpec(NamedTuple):
    requests: tuple[tuple[DeviceRequest, ...], ...]  # each with its alternatives, best first
    constraints: tuple[Constraint, ...] = ()
    unread: str | None = None  # something in it that Abreast can't take into account


class DeviceUse(NamedTuple):
    request: str
    device: DeviceId
    consumed: Consumed | None  # `None` under admin access, which takes nothing


class Allocation(NamedTuple):
    uses: tuple[DeviceUse, ...]
    node_terms: tuple[NodeTerm, ...]  # the nodes that reach all its devices; none means all

    @property
    def node(self) -> str | None:
        """The node that it names, if it is for one."""
        pins = (each.values for term in self.node_terms for each in term.fields if each.operator == "In")
        return next((each[0] for each in pins if len(each) == 1), None)


class Consumer(NamedTuple):
    uid: str
    name: str
    resource: str = "pods"
    api_group: str = ""


class ClaimReference(NamedTuple):
    """An entry of a pod's spec.resourceClaims."""

    entry: str
    claim: str | None  # `None` until the claim has been made from the template
    template: str | None


class WantedClaim(NamedTuple):
    """A claim as part of a member's shape."""

    entry: str
    spec: ClaimSpec
    shared: str = ""  # the claim's name, if it is not the member's own
    template: str = ""  # or else the name of its template
    extended: str = ""  # set if it stands for a request of this extended resource, on the nodes where DRA serves that
    sized: Amounts = ()  # the devices that it is sure to take on the member's node, which are among its requests
    unsized: Amounts = ()  # the further devices that its queue is charged for


@dataclass(frozen=True, slots=True, kw_only=True)
class ResourceClaim(Record):
    """A ResourceClaimTemplate has the same record, with no status."""

    spec: ClaimSpec
    stated: Raw  # spec.devices, if an allocation must repeat some of it
    allocation: Allocation | None = None
    consumers: tuple[Consumer, ...] = ()
    finalizers: tuple[str, ...] = ()
    is_generated: bool = False  # it was made from a template, and is deleted when its pod ends
    terminating: bool = False
    reminder_of: DeviceId | None = None  # set on the claims of `control/controllers/reminders.py`

    @property
    def ends_with_its_pods(self) -> bool:
        """Whether Kubernetes frees its devices once its pods have ended."""
        return self.is_generated or FINALIZER in self.finalizers


def claim_references(pod: Raw) -> tuple[ClaimReference, ...]:
    if not (entries := pod["spec"].get("resourceClaims")):
        return ()
    made = {
        each["name"]: each.get("resourceClaimName") for each in pod.get("status", {}).get("resourceClaimStatuses") or ()
    }
    return tuple(
        ClaimReference(
            each["name"],
            each.get("resourceClaimName") or made.get(each["name"]),
            each.get(CLAIM_FIELDS["ResourceClaimTemplate"]),
        )
        for each in entries
        if made.get(each["name"], True)  # a status with no name means that no claim is needed
    )


def parse_claim_template(raw: Raw) -> ResourceClaim:
    return ResourceClaim(**identity(raw), spec=_spec(raw.get("spec", {}).get("spec")), stated={})


def parse_resource_claim(raw: Raw) -> ResourceClaim:
    meta, status, stated = raw["metadata"], raw.get("status", {}), raw.get("spec", {}).get("devices", {})
    spec, reminder = _spec(raw.get("spec")), (meta.get("annotations") or {}).get(names.REMINDER_ANNOTATION)
    repeats = stated.get("config") or any(each.tolerations for choices in spec.requests for each in choices)
    return ResourceClaim(
        **identity(raw),
        spec=spec,
        stated=stated if repeats else {},
        allocation=_allocation(status["allocation"]) if status.get("allocation") is not None else None,
        consumers=tuple(
            Consumer(each["uid"], each["name"], each["resource"], each.get("apiGroup", ""))
            for each in status.get("reservedFor") or ()
        ),
        finalizers=tuple(meta.get("finalizers") or ()),
        is_generated=_GENERATED in (meta.get("annotations") or {}),
        terminating="deletionTimestamp" in meta,
        reminder_of=DeviceId(*parts) if reminder and len(parts := reminder.split(" ")) == 3 else None,
    )


def _spec(raw: Raw | None) -> ClaimSpec:
    if raw is None:  # a dump from an older version of Abreast has no specs
        return ClaimSpec((), unread="no spec")
    devices, requests, unread = raw.get("devices", {}), [], None
    for each in devices.get("requests") or ():
        choices = {f"{each['name']}/{sub['name']}": sub for sub in each.get("firstAvailable") or ()}
        choices = choices or {each["name"]: each.get("exactly", {"deviceClassName": "", "allocationMode": "none"})}
        for stated in choices.values():
            if unknown := stated.keys() - _REQUEST_FIELDS:
                unread = f"the field {min(unknown)}"
            if stated.get("allocationMode", "All") not in ("ExactCount", "All"):
                unread = "an unknown kind of request"
        requests.append(tuple(_request(name, stated) for name, stated in choices.items()))
    constraints = []
    for each in devices.get("constraints") or ():
        if attribute := each.get("matchAttribute") or each.get("distinctAttribute"):
            constraints.append(Constraint(attribute, "matchAttribute" not in each, tuple(each.get("requests") or ())))
        else:
            unread = "an unknown kind of constraint"
    return _shared(ClaimSpec(tuple(requests), tuple(constraints), unread))


def _request(name: str, raw: Raw) -> DeviceRequest:
    capacity = (raw.get("capacity") or {}).get("requests") or {}
    return DeviceRequest(
        name=name,
        device_class=raw["deviceClassName"],
        number=None if raw.get("allocationMode") == "All" else raw.get("count") or 1,
        selectors=parse_selectors(raw.get("selectors")),
        tolerations=tuple(map(parse_toleration, raw.get("tolerations") or ())),
        capacity=_consumed(capacity),
        admin_access=bool(raw.get("adminAccess")),
    )


def _allocation(raw: Raw) -> Allocation:
    def use(result: Raw) -> DeviceUse:
        consumed = _consumed(result.get("consumedCapacity") or {}) if result.get("shareID") else WHOLE
        device = DeviceId(result["driver"], result["pool"], result["device"])
        return DeviceUse(result["request"], device, None if result.get("adminAccess") else consumed)

    terms = (raw.get("nodeSelector") or {}).get("nodeSelectorTerms") or ()
    return Allocation(tuple(map(use, raw.get("devices", {}).get("results") or ())), tuple(map(parse_node_term, terms)))


def _consumed(quantities: Raw) -> Consumed:
    return tuple(sorted((name, parse_milli(each)) for name, each in quantities.items()))


@lru_cache(maxsize=4096)
def _shared(spec: ClaimSpec) -> ClaimSpec:
    """Interns the spec, since each pod's claim repeats its template's."""
    return spec
