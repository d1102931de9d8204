"""The records of PersistentVolumeClaims, PersistentVolumes, StorageClasses and the CSI objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from abreast.api.objects import Key, Raw, Record, identity
from abreast.api.quantity import parse_amount
from abreast.api.selectors import NodeTerm, Requirement, Selector, parse_node_term, parse_selector

# For each in-tree volume type: its provisioner, the CSI driver that it has migrated to, and the field with its ID.
_IN_TREE = {
    "awsElasticBlockStore": ("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "volumeID"),
    "gcePersistentDisk": ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "pdName"),
    "azureDisk": ("kubernetes.io/azure-disk", "disk.csi.azure.com", "diskURI"),
    "cinder": ("kubernetes.io/cinder", "cinder.csi.openstack.org", "volumeID"),
    "portworxVolume": ("kubernetes.io/portworx-volume", "pxd.portworx.com", "volumeID"),
}
_DRIVER_OF = {provisioner: driver for provisioner, driver, _ in _IN_TREE.values()}
SELECTED_NODE = "volume.kubernetes.io/selected-node"
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


class Attachable(NamedTuple):
    """A volume that counts against a node's attach limit for its CSI driver."""

    driver: str
    handle: str


class Terms(NamedTuple):
    """The properties on which a PersistentVolumeClaim and a PersistentVolume must agree."""

    storage_class: str
    volume_mode: str
    attributes_class: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim(Record):
    terms: Terms
    size: int
    access_modes: frozenset[str]
    selector: Selector
    volume: str | None
    bound: bool
    lost: bool
    terminating: bool
    selected_node: str | None  # the node chosen for the claim's pod, for which a volume is to be provisioned
    owner: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Volume(Record):
    terms: Terms
    size: int
    access_modes: frozenset[str]
    labels: Mapping[str, str]
    node_terms: tuple[NodeTerm, ...]
    claim: Key | None
    claim_uid: str | None
    available: bool
    terminating: bool
    attachable: Attachable | None


@dataclass(frozen=True, slots=True, kw_only=True)
class StorageClass(Record):
    provisioner: str | None
    waits_for_consumer: bool
    topologies: tuple[NodeTerm, ...]
    is_default: bool = False

    @property
    def driver(self) -> str:
        return _DRIVER_OF.get(self.provisioner or "", self.provisioner or "")


@dataclass(frozen=True, slots=True, kw_only=True)
class Driver(Record):
    reports_capacity: bool
    required_on_node: bool = False  # a pod with this driver's volumes can't go to a node whose CSINode lacks it


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool(Record):
    """A CSIStorageCapacity."""

    storage_class: str
    nodes: Selector | None
    free: int | None
    largest_volume: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class AttachLimits(Record):
    """A CSINode."""

    by_driver: Mapping[str, int]
    drivers: frozenset[str] = frozenset()  # every driver on the node, with or without a limit


@dataclass(frozen=True, slots=True, kw_only=True)
class Attachment(Record):
    node: str
    volume: str | None


@dataclass(frozen=True)
class Storage:
    """All of the cluster's storage objects that affect scheduling."""

    claims: Mapping[Key, Claim] = field(default_factory=dict)
    volumes: Mapping[Key, Volume] = field(default_factory=dict)
    classes: Mapping[Key, StorageClass] = field(default_factory=dict)
    drivers: Mapping[Key, Driver] = field(default_factory=dict)
    pools: Mapping[Key, Pool] = field(default_factory=dict)
    limits: Mapping[Key, AttachLimits] = field(default_factory=dict)
    attachments: Mapping[Key, Attachment] = field(default_factory=dict)

    def volume(self, name: str | None) -> Volume | None:
        return self.volumes.get(Key("", name or ""))

    def fingerprint(self) -> int:
        """A hash that changes whenever one of the objects does."""
        return hash(tuple((each.uid, each.version) for kind in vars(self).values() for each in kind.values()))

    def class_of(self, claim: Claim) -> StorageClass | None:
        return self.classes.get(Key("", claim.terms.storage_class))


def parse_attachable(source: Raw) -> Attachable | None:
    if "csi" in source:
        return Attachable(source["csi"]["driver"], source["csi"]["volumeHandle"])
    kind = next((kind for kind in source if kind in _IN_TREE), None)
    return Attachable(_IN_TREE[kind][1], source[kind][_IN_TREE[kind][2]]) if kind else None


def parse_claim(raw: Raw) -> Claim:
    meta, spec = raw["metadata"], raw["spec"]
    annotations = meta.get("annotations") or {}
    return Claim(
        **identity(raw),
        terms=_terms(raw),
        size=parse_amount("storage", spec["resources"]["requests"]["storage"]),
        access_modes=frozenset(spec["accessModes"]),
        selector=parse_selector(spec.get("selector")) or (),
        volume=spec.get("volumeName") or None,
        bound=bool(spec.get("volumeName")) and "pv.kubernetes.io/bind-completed" in annotations,
        lost=raw.get("status", {}).get("phase") == "Lost",
        terminating="deletionTimestamp" in meta,
        selected_node=annotations.get(SELECTED_NODE),
        owner=next((ref["uid"] for ref in meta.get("ownerReferences") or () if ref.get("controller")), None),
    )


def parse_volume(raw: Raw) -> Volume:
    meta, spec = raw["metadata"], raw["spec"]
    terms = ((spec.get("nodeAffinity") or {}).get("required") or {}).get("nodeSelectorTerms") or ()
    claim = spec.get("claimRef")
    return Volume(
        **identity(raw),
        terms=_terms(raw),
        size=parse_amount("storage", spec["capacity"]["storage"]),
        access_modes=frozenset(spec["accessModes"]),
        labels=meta.get("labels") or {},
        node_terms=tuple(map(_by_labels_alone, map(parse_node_term, terms))),
        claim=Key(claim.get("namespace", ""), claim.get("name", "")) if claim else None,
        claim_uid=claim.get("uid") if claim else None,
        available=raw.get("status", {}).get("phase") == "Available",
        terminating="deletionTimestamp" in meta,
        attachable=parse_attachable(spec),
    )


def parse_storage_class(raw: Raw) -> StorageClass:
    return StorageClass(
        **identity(raw),
        provisioner=None if raw["provisioner"] == "kubernetes.io/no-provisioner" else raw["provisioner"],
        waits_for_consumer=raw.get("volumeBindingMode") == "WaitForFirstConsumer",
        is_default=(raw["metadata"].get("annotations") or {}).get("storageclass.kubernetes.io/is-default-class")
        == "true",
        topologies=tuple(
            NodeTerm(
                tuple(Requirement(r["key"], "In", tuple(r["values"])) for r in term.get("matchLabelExpressions") or ())
            )
            for term in raw.get("allowedTopologies") or ()
        ),
    )


def parse_driver(raw: Raw) -> Driver:
    return Driver(
        **identity(raw),
        reports_capacity=bool(raw["spec"].get("storageCapacity")),
        required_on_node=bool(raw["spec"].get("preventPodSchedulingIfMissing")),
    )


def parse_pool(raw: Raw) -> Pool:
    free, largest = (parse_amount("storage", raw[k]) if k in raw else None for k in ("capacity", "maximumVolumeSize"))
    return Pool(
        **identity(raw),
        storage_class=raw["storageClassName"],
        nodes=parse_selector(raw.get("nodeTopology")),
        free=free,
        largest_volume=free if largest is None else largest,
    )


def parse_attach_limits(raw: Raw) -> AttachLimits:
    drivers = raw["spec"].get("drivers") or ()
    counts = {each["name"]: (each.get("allocatable") or {}).get("count") for each in drivers}
    return AttachLimits(
        **identity(raw), by_driver={name: n for name, n in counts.items() if n is not None}, drivers=frozenset(counts)
    )


def parse_attachment(raw: Raw) -> Attachment:
    spec = raw["spec"]
    return Attachment(**identity(raw), node=spec["nodeName"], volume=spec["source"].get("persistentVolumeName"))


def _terms(raw: Raw) -> Terms:
    spec, annotations = raw["spec"], raw["metadata"].get("annotations") or {}
    return Terms(
        annotations.get(_CLASS_ANNOTATION, spec.get("storageClassName") or ""),
        spec.get("volumeMode") or "Filesystem",
        spec.get("volumeAttributesClassName") or "",
    )


def _by_labels_alone(term: NodeTerm) -> NodeTerm:
    """Make the term accept any node name, since kube-scheduler matches a volume against a node's labels only."""
    return NodeTerm(term.labels, (Requirement("metadata.name", "NotIn"),) if term.fields else ())
