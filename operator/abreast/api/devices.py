"""Parses the parts of Dynamic Resource Allocation (DRA) that Abreast reads."""

from dataclasses import dataclass

from abreast.api.objects import Raw, Record, identity

# For each kind, the field of a pod's spec.resourceClaims entry that names an object of that kind.
CLAIM_FIELDS = {"ResourceClaim": "resourceClaimName", "ResourceClaimTemplate": "resourceClaimTemplateName"}


def claims_named_in(pod: Raw) -> tuple[tuple[str, str], ...]:
    """Return the kind and name of each claim or template that a pod needs. It needs a template only until a claim
    has been made from it."""
    if not (claims := pod["spec"].get("resourceClaims")):
        return ()
    made = {each["name"] for each in pod.get("status", {}).get("resourceClaimStatuses") or ()}
    needed = (each for each in claims if each["name"] not in made)
    return tuple((kind, each[field]) for each in needed for kind, field in CLAIM_FIELDS.items() if each.get(field))


@dataclass(frozen=True, slots=True, kw_only=True)
class DeviceClass(Record):
    extended_resource: str | None

    @property
    def resources(self) -> list[str]:
        """The resource names by which a container can request this class's devices without a ResourceClaim."""
        return [f"deviceclass.resource.kubernetes.io/{self.name}", *filter(None, [self.extended_resource])]


def parse_device_class(raw: Raw) -> DeviceClass:
    return DeviceClass(**identity(raw), extended_resource=raw["spec"].get("extendedResourceName"))


@dataclass(frozen=True, slots=True, kw_only=True)
class ResourceSlice(Record):
    node: str  # empty if the slice's devices are not tied to one node


def parse_resource_slice(raw: Raw) -> ResourceSlice:
    return ResourceSlice(**identity(raw), node=raw["spec"].get("nodeName") or "")
