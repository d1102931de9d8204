"""Works out the Flavors that a cluster lacks: one for each model of accelerator, with the tolerations that it needs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from abreast.api.flavor import NO_FLAVOR, FlavorSpec, FlavorToleration, flavor_of
from abreast.api.node import Node
from abreast.api.selectors import Taint
from abreast.inquiry.accelerators import accelerators_on
from abreast.inquiry.flavor_names import flavor_names

_PRODUCT_LABELS = (
    "nvidia.com/gpu.product",  # NVIDIA's GPU feature discovery
    "amd.com/gpu.product-name",  # AMD's node labeller
    "beta.amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",  # EKS Auto Mode
    "karpenter.azure.com/sku-gpu-name",  # AKS's own kubernetes.azure.com/accelerator names only the vendor
)
_MODEL_LABELS = (*_PRODUCT_LABELS, "cloud.google.com/gke-tpu-accelerator")
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
# These say that a node is not ready, is cordoned or is about to go, and not what it is for.
_PASSING_TAINTS = (
    "node.kubernetes.io/*",
    "node.cloudprovider.kubernetes.io/*",
    "node.cluster.x-k8s.io/*",
    "readiness.k8s.io/*",
    "*not-ready",
    "*ClusterAutoscaler",
    "*cluster-autoscaler.kubernetes.io/*",
    "karpenter.sh/*",
    "aws-node-termination-handler/*",
    "cloud.google.com/impending-node-termination",
    "abreast.dev/*",
)

Label = tuple[str, str]


def new_flavors(
    nodes: Sequence[Node], existing: Mapping[str, FlavorSpec], taken: Collection[str], label: str | None
) -> dict[str, FlavorSpec]:
    """Returns Flavors for the accelerator nodes that have none. No node is selected by two, new or existing."""
    free = {node.name: node for node in nodes if flavor_of(node.labels, existing) == NO_FLAVOR}
    found: dict[Label, list[Node]] = {}
    for key in [label] if label else _by_coverage(free.values()):
        values = {node.labels[key] for node in free.values() if key in node.labels and accelerators_on(node)}
        for value in sorted(values):
            selected = [node for node in nodes if node.labels.get(key) == value]
            if all(node.name in free for node in selected):
                found[key, value] = [free.pop(node.name) for node in selected]
    names = flavor_names([(value, key in _PRODUCT_LABELS) for key, value in found], taken)
    return {
        name: FlavorSpec(node_selector={key: value}, tolerations=list(_tolerations(selected)))
        for name, ((key, value), selected) in zip(names, found.items(), strict=True)
    }


def lasting_taints(node: Node) -> set[Taint]:
    """The taints that keep pods off the node by design."""
    return {
        taint
        for taint in node.taints
        if taint.effect != "PreferNoSchedule" and not any(fnmatchcase(taint.key, each) for each in _PASSING_TAINTS)
    }


def _by_coverage(nodes: Collection[Node]) -> list[str]:
    """The label that most accelerator nodes have goes first, so that one model does not end up under two labels."""
    labels = [node.labels for node in nodes if accelerators_on(node)]
    return [*sorted(_MODEL_LABELS, key=lambda key: -sum(key in each for each in labels)), _INSTANCE_TYPE]


def _tolerations(nodes: Sequence[Node]) -> Iterator[FlavorToleration]:
    for key, value, effect in sorted(set.intersection(*map(lasting_taints, nodes))):
        if effect == "NoSchedule":
            operator: Literal["Equal", "Exists"] = "Equal" if value else "Exists"
            yield FlavorToleration(key=key, operator=operator, value=value or None, effect="NoSchedule")
