"""Reads a file of Nodes for `abreast simulate`, with any Flavors, Queues and DRA devices that are in it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from abreast.api.flavor import FlavorSpec
from abreast.api.model import Model, check_strictly, describe_error
from abreast.api.node import Node, parse_node
from abreast.api.objects import Raw
from abreast.api.queue import QueueSpec
from abreast.api.text import first_few
from abreast.inquiry.accelerators import KINDS, accelerators_on, cache_of, nodes_of
from abreast.inquiry.manifests import Manifest, read_manifests
from abreast.kube.errors import SetupError
from abreast.placement.devices.catalog import UNCOUNTED
from abreast.placement.plugins.node_rules import OUT_OF_SERVICE

_READ = [f"{each.api_version} {each.kind}" for each in KINDS]
_SPECS: dict[str, type[Model]] = {"Flavor": FlavorSpec, "Queue": QueueSpec}
_SERVER_SET = {"resourceVersion": "1", "generation": 1, "creationTimestamp": "2000-01-01T00:00:00Z"}


class NodeFile(NamedTuple):
    nodes: list[Node]  # those that are in service and have `resource`
    resource: str  # the accelerator that the nodes have most of
    queues: dict[str, QueueSpec]
    flavors: dict[str, FlavorSpec]
    warnings: list[str]


def read_node_file(paths: Sequence[Path], stdin: BinaryIO, *, with_nodes: bool = True) -> NodeFile:
    """The Nodes are expected in the first file. Without `with_nodes`, there must be none."""
    path = paths[0]
    objects: dict[str, dict[str, Manifest]] = {}
    for manifest in read_manifests(paths, stdin):
        kind, name = manifest.kind, manifest.body["metadata"]["name"]
        if (which := f"{manifest.body['apiVersion']} {kind}") not in _READ:  # or a misspelt Node would go missing
            raise manifest.error(f"{which!r} is none of {', '.join(_READ)}")
        if objects.setdefault(kind, {}).setdefault(name, manifest) is not manifest:
            raise manifest.error("it is given twice")
    if "Node" in objects and not with_nodes:
        raise SetupError(f"{path} has Nodes; give it with --node-file, in place of --nodes")
    if "Node" not in objects and with_nodes:
        found = f", only {first_few(sorted(objects))}" if objects else ""
        raise SetupError(f"{path} has no Nodes{found}; `kubectl get nodes -o yaml` prints them")
    cache = cache_of({kind: list(map(_checked, each.values())) for kind, each in objects.items()})
    for kind, store in (("DeviceClass", cache.device_classes), ("ResourceSlice", cache.resource_slices)):
        for record, problem in store.malformed.values():
            raise objects[kind][record.name].error(problem)

    queues = {key.name: each.spec for key, each in cache.queues.records.items()}
    if not with_nodes:
        return NodeFile([], "", queues, cache.queue_tree.flavors, [])
    nodes = nodes_of(cache)
    serving = [node for node in nodes if not any(taint.key in OUT_OF_SERVICE for taint in node.taints)]
    totals = sum((Counter(_counted(node)) for node in serving), Counter[str]())
    if not totals:
        raise SetupError(
            f"no Node in {path} is in service and has GPUs in its status.allocatable; if DRA serves them, save "
            "`kubectl get nodes,deviceclasses,resourceslices -o yaml`"
        )
    resource = totals.most_common(1)[0][0]
    used = [node for node in serving if resource in _counted(node)]
    warnings = list(_on_left_out(nodes, serving, resource))
    return NodeFile(used, resource, queues, cache.queue_tree.flavors, warnings)


def _checked(manifest: Manifest) -> Raw:
    """Returns the object as the API server would store it."""
    body, meta = manifest.body, manifest.body["metadata"]
    raw = body | {"metadata": meta | _SERVER_SET | {"uid": f"{manifest.kind}/{meta['name']}", "namespace": ""}}
    try:
        if manifest.kind in _SPECS:
            check_strictly(_SPECS[manifest.kind], body.get("spec", {}), "spec.")
        elif manifest.kind == "Node":
            for key, value in meta.get("labels", {}).items():
                if not isinstance(value, str):
                    raise ValueError(f"the value of the label {key} needs quotes")
            status = body.get("status", {})
            raw["status"] = {"allocatable": status.get("capacity")} | status
            parse_node(raw)
    except KeyError as error:
        raise manifest.error(f"it lacks the field {error}") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise manifest.error(describe_error(error).removeprefix(f"{type(error).__name__}: ")) from error
    return raw


def _counted(node: Node) -> dict[str, int]:
    return {name: amount for name, amount in accelerators_on(node).items() if amount < UNCOUNTED}


def _on_left_out(nodes: Sequence[Node], serving: Sequence[Node], resource: str) -> Iterator[str]:
    in_service = {node.name for node in serving}
    if out := [node.name for node in nodes if accelerators_on(node) and node.name not in in_service]:
        yield f"nodes that are cordoned or not ready are left out: {first_few(out)}"
    if other := [node.name for node in serving if accelerators_on(node) and resource not in _counted(node)]:
        yield f"the jobs ask for {resource}, so nodes with other accelerators are left out: {first_few(other)}"
