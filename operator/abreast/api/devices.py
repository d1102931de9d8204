"""What Abreast reads of Dynamic Resource Allocation (DRA)."""

from dataclasses import dataclass

from abreast.api.objects import Raw, Record, identity

# By kind: the field with which a pod names an object of it.
CLAIM_FIELDS = {"ResourceClaim": "resourceClaimName", "ResourceClaimTemplate": "resourceClaimTemplateName"}


def claims_named_in(spec: Raw) -> tuple[tuple[str, str], ...]:
    """The kind and the name of each."""
    claims = spec.get("resourceClaims") or ()
    return tuple((kind, each[field]) for each in claims for kind, field in CLAIM_FIELDS.items() if each.get(field))


@dataclass(frozen=True, slots=True, kw_only=True)
class DeviceClass(Record):
    extended_resource: str | None

    @property
    def resources(self) -> list[str]:
        """The names by which a container can ask for its devices without a claim."""
        return [f"deviceclass.resource.kubernetes.io/{self.name}", *filter(None, [self.extended_resource])]


def parse_device_class(raw: Raw) -> DeviceClass:
    return DeviceClass(**identity(raw), extended_resource=raw["spec"].get("extendedResourceName"))


@dataclass(frozen=True, slots=True, kw_only=True)
class ResourceSlice(Record):
    node: str  # empty if its devices are not tied to one


def parse_resource_slice(raw: Raw) -> ResourceSlice:
    return ResourceSlice(**identity(raw), node=raw["spec"].get("nodeName") or "")
