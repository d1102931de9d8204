"""Manifests for Dynamic Resource Allocation, with valid defaults."""

DRIVER = "gpu.example.com"
DEVICES = "deviceclass.resource.kubernetes.io/gpu"
_TYPES = {bool: "bool", int: "int", str: "string"}


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu", *expressions, **spec):
    selectors = cel(*expressions or [f"device.driver == '{DRIVER}'"])
    return {"kind": "DeviceClass", "metadata": {"name": name}, "spec": {"selectors": selectors} | spec}


def device(name, attributes=None, capacity=None, **fields):
    """An attribute or a capacity is a plain value, or a map as the API has it."""
    stated = {
        "attributes": {k: v if isinstance(v, dict) else {_TYPES[type(v)]: v} for k, v in (attributes or {}).items()},
        "capacity": {k: v if isinstance(v, dict) else {"value": v} for k, v in (capacity or {}).items()},
    }
    return {"name": name} | {field: each for field, each in stated.items() if each} | fields


def gpus(count, **attributes):
    return [device(f"gpu-{index}", {"index": index} | attributes) for index in range(count)]


def resource_slice(node, devices, *, pool=None, name=None, of=1, driver=DRIVER, **spec):
    """Without a node, `spec` says which nodes reach the devices."""
    pool = pool or node
    base = {"driver": driver, "pool": {"name": pool, "generation": 1, "resourceSliceCount": of}}
    base |= ({"nodeName": node} if node else {}) | ({"devices": devices} if devices else {})
    return {"kind": "ResourceSlice", "metadata": {"name": name or pool}, "spec": base | spec}


def choice(count=1, *expressions, of="gpu", **fields):
    """`count` may be "All"."""
    amount = {"allocationMode": "All"} if count == "All" else {"allocationMode": "ExactCount", "count": count}
    return {"deviceClassName": of, **amount, **({"selectors": cel(*expressions)} if expressions else {}), **fields}


def request(count=1, *expressions, name="gpu", **fields):
    return {"name": name, "exactly": choice(count, *expressions, **fields)}


def first_available(*choices, name="gpu"):
    return {"name": name, "firstAvailable": [{"name": f"c{at}"} | each for at, each in enumerate(choices)]}


def resource_claim(name, *requests, **devices):
    spec = {"devices": {"requests": list(requests) or [request()]} | devices}
    return {"kind": "ResourceClaim", "metadata": {"name": name}, "spec": spec}


def claim_template(name, *requests, **devices):
    spec = resource_claim(name, *requests, **devices)["spec"]
    return {"kind": "ResourceClaimTemplate", "metadata": {"name": name}, "spec": {"spec": spec}}


def own(*templates):
    """A pod's resourceClaims, each made for it from one of these templates."""
    return [{"name": name, "resourceClaimTemplateName": name} for name in templates]


def shared(*claims):
    return [{"name": name, "resourceClaimName": name} for name in claims]


def allocated(claims):
    """The devices that the claims have, as POOL/NAME. One that is given twice is there twice."""
    allocations = (each.get("status", {}).get("allocation") or {} for each in claims)
    results = (result for each in allocations for result in each.get("devices", {}).get("results", ()))
    return sorted(f"{each['pool']}/{each['device']}" for each in results if not each.get("adminAccess"))
