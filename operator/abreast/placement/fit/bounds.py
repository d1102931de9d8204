"""The nodes that a member without a pin must keep to. kube-scheduler knows nothing of queues and topologies."""

from collections.abc import Sequence

from abreast.api import names
from abreast.api.pod import Member
from abreast.api.podgroup import PodGroupSpec
from abreast.api.selectors import Requirement, Selector, equalities
from abreast.placement.nodes import NodeTable
from abreast.placement.queues.tree import QueueTree


def bounds_of(pod: Member, node: str, spec: PodGroupSpec, tree: QueueTree, nodes: NodeTable) -> Selector:
    """`node` is the one that the plan has given it."""
    # A narrower affinity would hide domains, as a pin does. Such a member is checked once it is bound.
    return () if pod.shape.counts_domains else _around(node, spec, tree, nodes)


def broken_bound(members: Sequence[Member], spec: PodGroupSpec, tree: QueueTree, nodes: NodeTable) -> str | None:
    for pod in members:
        if pod.pin in nodes.rows and pod.node in nodes.rows and pod.node != pod.pin:
            labels = nodes.nodes[nodes.rows[pod.node]].labels
            for bound in _around(pod.pin, spec, tree, nodes):
                if not bound.accepts(labels.get(bound.key)):
                    return (
                        f"kube-scheduler put {pod.name} on {pod.node}, whose label {bound.key} does not suit its gang"
                    )
    return None


def _around(node: str, spec: PodGroupSpec, tree: QueueTree, nodes: NodeTable) -> Selector:
    labels, topology = nodes.nodes[nodes.rows[node]].labels, spec.topology
    keys = [topology.required, topology.segment.key if topology.segment else None] if topology else []
    bounds = [each for _, queue in tree.lineage(spec.queue) for each in equalities(queue.node_selector)]
    bounds += equalities({key: labels[key] for key in (*keys, names.REVOCABLE_LABEL) if key and key in labels})
    if names.REVOCABLE_LABEL not in labels and nodes.domains(names.REVOCABLE_LABEL).any():
        bounds.append(Requirement(names.REVOCABLE_LABEL, "DoesNotExist"))
    return tuple(dict.fromkeys(bounds))
