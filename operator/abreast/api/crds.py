"""Generates the CustomResourceDefinitions from the models. `make generate` writes them to crds/."""

from abreast.api import names
from abreast.api.flavor import FlavorResource
from abreast.api.model import Model
from abreast.api.node_reservation import NodeReservationResource
from abreast.api.objects import Raw
from abreast.api.podgroup import PodGroupResource
from abreast.api.qos import QoSNodeResourceResource
from abreast.api.question import QuestionResource
from abreast.api.queue import QueueResource


def definitions() -> list[Raw]:
    gangs = _schema(PodGroupResource)
    gangs["x-kubernetes-validations"] = [
        {
            "rule": "size(self.metadata.name) <= 63",
            "message": f"metadata.name must be at most 63 characters, to fit the label {names.GROUP_LABEL}",
        },
        {
            "rule": "!has(self.spec.maxMember) || self.spec.maxMember >= self.spec.minMember",
            "message": "spec.maxMember must be at least spec.minMember",
        },
        {
            # Without this rule a gang could be admitted under one queue or limit and then run under another. The
            # comparison of messages is a shortcut: only a status write can change the message, and a status write
            # leaves the spec alone. Comparing the specs anyway would be a tenth of that write's cost.
            "rule": "!has(oldSelf.status) || !has(oldSelf.status.reservation) || "
            "self.status.message != oldSelf.status.message || ("
            "self.spec.queue == oldSelf.spec.queue && self.spec.preemptible == oldSelf.spec.preemptible && "
            "self.spec.revocable == oldSelf.spec.revocable && (oldSelf.spec.maxRuntimeSeconds == 0 || "
            "self.spec.maxRuntimeSeconds > 0 && self.spec.maxRuntimeSeconds <= oldSelf.spec.maxRuntimeSeconds))",
            "message": "while a gang has room, spec.queue, spec.preemptible and spec.revocable can't change and "
            "spec.maxRuntimeSeconds can't grow; suspend it first",
        },
    ]
    reservations = _schema(NodeReservationResource)
    reservations["x-kubernetes-validations"] = [
        {"rule": "self.spec.end > self.spec.start", "message": "spec.end must be after spec.start"},
        {
            "rule": "self.spec.start.getFullYear() > 1970 && self.spec.end.getFullYear() < 9000",
            "message": "spec.start and spec.end must be in the years 1971 to 8999",
        },
        {
            "rule": "size(self.metadata.name) <= 63",
            "message": f"metadata.name must be at most 63 characters, to fit the taint {names.RESERVED_TAINT}",
        },
    ]
    return [
        _definition(
            "PodGroup",
            "Namespaced",
            ["gang", "gangs"],
            gangs,
            [
                _column("Phase", "string", ".status.phase"),
                _column("Queue", "string", ".spec.queue"),
                _column("Workload", "string", ".metadata.annotations." + names.WORKLOAD_ANNOTATION.replace(".", r"\.")),
                _column("User", "string", ".status.user", wide=True),
                _column("Flavor", "string", ".status.flavor", wide=True),
                _column("Place", "integer", ".status.placeInLine", wide=True),
                _column("Min", "integer", ".spec.minMember"),
                _column("Present", "integer", ".status.members.present", wide=True),
                _column("Bound", "integer", ".status.members.bound"),
                _column("Ready", "integer", ".status.members.ready", wide=True),
                _column("Succeeded", "integer", ".status.members.succeeded", wide=True),
                _column("Attempt", "integer", ".status.attempt.number", wide=True),
                # kubectl prints a date that is yet to come as <invalid>.
                _column("Estimated-Start", "string", ".status.estimatedStart"),
                _column("Ends-By", "string", ".status.endsBy"),
                _column("Age", "date", ".metadata.creationTimestamp"),
                _column("Message", "string", ".status.message"),
            ],
        ),
        _definition(
            "QoSNodeResource",
            "Cluster",
            ["qnr"],
            _schema(QoSNodeResourceResource),
            [
                _column("Source", "string", ".spec.source"),
                _column("CPU", "string", ".status.allocatable.cpu"),
                _column("CPU-Free", "string", ".status.available.cpu"),
                _column("Memory", "string", ".status.allocatable.memory"),
                _column("Memory-Free", "string", ".status.available.memory"),
                _column("Ready", "string", '.status.conditions[?(@.type=="Ready")].status'),
                _column("Freshness", "string", '.status.conditions[?(@.type=="Fresh")].reason'),
                _column("CPU-Used", "string", ".status.requested.cpu"),
                _column("Memory-Used", "string", ".status.requested.memory"),
                _column("Age", "date", ".metadata.creationTimestamp"),
            ],
        ),
        _definition(
            "Queue",
            "Cluster",
            ["gangqueue", "gangqueues"],
            _schema(QueueResource),
            [
                _column("Parent", "string", ".spec.parent"),
                _column("State", "string", ".spec.state"),
                _column("Weight", "integer", ".spec.weight"),
                _column("Share", "string", ".status.share"),
                _column("Waiting", "integer", ".status.counts.waiting"),
                _column("Running", "integer", ".status.counts.running"),
                _column("Age", "date", ".metadata.creationTimestamp"),
                _column("Message", "string", '.status.conditions[?(@.type=="Ready")].message'),
            ],
        ),
        _definition(
            "Flavor",
            "Cluster",
            ["gangflavor", "gangflavors"],
            _schema(FlavorResource),
            [
                _column("Nodes", "integer", ".status.nodes"),
                _column("Age", "date", ".metadata.creationTimestamp"),
                _column("Message", "string", '.status.conditions[?(@.type=="Valid")].message'),
            ],
        ),
        _definition(
            "NodeReservation",
            "Cluster",
            ["noderes"],
            reservations,
            [
                _column("Phase", "string", ".status.phase"),
                _column("Start", "string", ".spec.start"),
                _column("End", "string", ".spec.end"),
                _column("Nodes", "integer", ".status.nodeCount"),
                _column("Queues", "string", ".spec.queues"),
                _column("Age", "date", ".metadata.creationTimestamp"),
                _column("Message", "string", '.status.conditions[?(@.type=="Ready")].message'),
            ],
        ),
        _definition(
            "Question",
            "Namespaced",
            ["gangquestion"],
            _schema(QuestionResource),
            [_column("Command", "string", ".spec.command"), _column("Age", "date", ".metadata.creationTimestamp")],
        ),
    ]


def _definition(kind: str, scope: str, short_names: list[str], schema: Raw, columns: list[Raw]) -> Raw:
    singular = kind.lower()
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{singular}s.{names.API_GROUP}"},
        "spec": {
            "group": names.API_GROUP,
            "scope": scope,
            "names": {
                "kind": kind,
                "singular": singular,
                "plural": f"{singular}s",
                "shortNames": short_names,
            },
            "versions": [
                {
                    "name": names.VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def _column(name: str, kind: str, path: str, *, wide: bool = False) -> Raw:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


def structural_schema(model: type[Model]) -> Raw:
    source = model.model_json_schema()
    return _structural(source, source.get("$defs", {}), defaults=True)


def _schema(model: type[Model]) -> Raw:
    source = model.model_json_schema()
    fields = source["properties"]
    schema = _structural(source | {"properties": {}}, {}, defaults=False)
    schema["properties"] = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
        "spec": _structural(fields["spec"], source["$defs"], defaults=True),
        # A default here would show a status that the operator never wrote.
        "status": _structural(fields["status"], source["$defs"], defaults=False),
    }
    # Only the operator writes the status. Tracking each field's owner in managedFields would be a third of the object's
    # size, and of each write's cost.
    schema["properties"]["status"]["x-kubernetes-map-type"] = "atomic"
    if conditions := schema["properties"]["status"]["properties"].get("conditions"):
        conditions |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    return schema


def _structural(node: Raw, named: Raw, *, defaults: bool) -> Raw:
    """Convert pydantic's JSON schema to a Kubernetes structural schema.

    A structural schema allows no references and no unions, and marks a field optional by leaving it out of `required`.
    """
    node = dict(node)
    if "anyOf" in node:
        (only,) = (each for each in node.pop("anyOf") if each != {"type": "null"})
        node = only | node
    if "$ref" in node:
        node = named[node.pop("$ref").rpartition("/")[2]] | node
    for unwanted in ("title", "$defs"):
        node.pop(unwanted, None)
    if not defaults or node.get("default") in (None, {}, []):
        node.pop("default", None)
    elif "default" in node and "properties" in node:
        node["default"] = {}  # its fields' own defaults then apply
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    for child in ("items", "additionalProperties"):
        if isinstance(node.get(child), dict):
            node[child] = _structural(node[child], named, defaults=defaults)
    if "properties" in node:
        node["properties"] = {
            name: _structural(each, named, defaults=defaults) for name, each in node["properties"].items()
        }
    return node
