"""Builds the writes by which Abreast allocates a ResourceClaim, as kube-scheduler would, and gives it back."""

import uuid
from collections.abc import Iterator, Mapping, Sequence

from abreast.api.devices import DeviceClass
from abreast.api.objects import Raw
from abreast.api.quantity import format_amount
from abreast.api.resource_claim import FINALIZER, WHOLE, Allocation, Consumer, DeviceUse, ResourceClaim
from abreast.api.selectors import node_terms_to_raw


def protect(claim: ResourceClaim) -> Raw:
    """With this finalizer, Kubernetes frees the claim's devices once its pods are gone, even if Abreast is too."""
    return {"metadata": {"finalizers": [*claim.finalizers, FINALIZER]}}


def unprotect(claim: ResourceClaim) -> Raw:
    return {"metadata": {"finalizers": [each for each in claim.finalizers if each != FINALIZER]}}


def reserve(consumers: Sequence[Consumer]) -> Raw:
    """Returns fields for a merge patch of the status."""
    listed = [
        {"resource": each.resource, "name": each.name, "uid": each.uid}
        | ({"apiGroup": each.api_group} if each.api_group else {})
        for each in consumers
    ]
    return {"reservedFor": listed or None}


def allocate(claim: ResourceClaim, allocation: Allocation, classes: Mapping[str, DeviceClass]) -> Raw:
    """Returns fields for a merge patch of the status."""
    devices = {
        "results": [_result(claim, at, each) for at, each in enumerate(allocation.uses)],
        "config": list(_config(claim, allocation, classes)),
    }
    terms = node_terms_to_raw(allocation.node_terms)
    return {"allocation": {"devices": devices} | ({"nodeSelector": {"nodeSelectorTerms": terms}} if terms else {})}


def _result(claim: ResourceClaim, number: int, use: DeviceUse) -> Raw:
    result: Raw = {
        "request": use.request,
        "driver": use.device.driver,
        "pool": use.device.pool,
        "device": use.device.name,
    }
    if use.consumed is None:
        result["adminAccess"] = True
    elif use.consumed != WHOLE:
        result["shareID"] = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{claim.uid}/{claim.version}/{number}"))
        result["consumedCapacity"] = {name: _quantity(milli) for name, milli in use.consumed}
    if tolerations := _stated_request(claim, use.request).get("tolerations"):
        result["tolerations"] = tolerations  # a taint that comes later evicts by these
    return result


def _quantity(milli: int) -> str:
    return f"{milli}m" if milli % 1000 else format_amount("memory", milli // 1000)


def _stated_request(claim: ResourceClaim, name: str) -> Raw:
    outer, _, inner = name.partition("/")
    request: Raw = next((each for each in claim.stated.get("requests", ()) if each["name"] == outer), {})
    found: Raw = next(
        (each for each in request.get("firstAvailable", ()) if each["name"] == inner), request.get("exactly", {})
    )
    return found


def _config(claim: ResourceClaim, allocation: Allocation, classes: Mapping[str, DeviceClass]) -> Iterator[Raw]:
    """The driver reads its settings from the allocation: the classes' first, and then the claim's own."""
    chosen, by_class = {each.request for each in allocation.uses}, dict[str, list[str]]()
    for each in (each for choices in claim.spec.requests for each in choices if each.name in chosen):
        by_class.setdefault(each.device_class, []).append(each.name)
    for name, requests in by_class.items():
        yield from (each | {"source": "FromClass", "requests": requests} for each in classes[name].config)
    chosen |= {name.partition("/")[0] for name in chosen}
    for stated in claim.stated.get("config") or ():
        if not stated.get("requests") or chosen.intersection(stated["requests"]):
            yield stated | {"source": "FromClaim"}
