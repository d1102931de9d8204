"""Works out which nodes a member must stay within when its node affinity can't pin it to the planned node.
kube-scheduler then chooses the node, and knows nothing of the queue's node selector or the gang's topology.
"""

from collections.abc import Sequence

from abreast.api import names
from abreast.api.flavor import flavor_of
from abreast.api.pod import Member
from abreast.api.podgroup import PodGroupSpec
from abreast.api.quantity import is_extended
from abreast.api.selectors import Requirement, Selector, equalities
from abreast.placement.nodes import NodeTable
from abreast.placement.queues.tree import QueueTree


def bounds_of(pod: Member, node: str, spec: PodGroupSpec, tree: QueueTree, nodes: NodeTable) -> Selector:
    """The label requirements to add to the member's node affinity. `node` is the member's planned node."""
    # A narrower affinity would hide domains from the member's `minDomains` spread constraint, as pinning does. Such a
    # member is checked after binding instead, by `broken_bound`.
    return () if pod.shape.counts_domains else _around(pod, node, spec, tree, nodes)


def broken_bound(members: Sequence[Member], spec: PodGroupSpec, tree: QueueTree, nodes: NodeTable) -> str | None:
    """A message about the first member that was bound to a node that its gang may not use, if there is one."""
    for pod in members:
        if pod.pin in nodes.rows and pod.node in nodes.rows and pod.node != pod.pin:
            labels = nodes.nodes[nodes.rows[pod.node]].labels
            for bound in _around(pod, pod.pin, spec, tree, nodes):
                if not bound.accepts(labels.get(bound.key)):
                    return (
                        f"kube-scheduler put {pod.name} on {pod.node}, whose label {bound.key} does not suit its gang"
                    )
    return None


def _around(pod: Member, node: str, spec: PodGroupSpec, tree: QueueTree, nodes: NodeTable) -> Selector:
    labels, topology = nodes.nodes[nodes.rows[node]].labels, spec.topology
    keys = [topology.required, topology.segment.key if topology.segment else None] if topology else []
    bounds = [each for _, queue in tree.lineage(spec.queue) for each in equalities(queue.node_selector)]
    flavor = flavor_of(labels, tree.flavors)
    own = tree.flavors[flavor].node_selector if flavor else {}
    bounds += equalities(own)
    # The flavors that come earlier by name would take a node from this one.
    rivals = (each.node_selector for name, each in tree.flavors.items() if not flavor or name < flavor)
    for rival in rivals if flavor or pod.shape.claims or any(is_extended(name) for name, _ in pod.requests) else ():
        if all(own.get(key, value) == value for key, value in rival.items()):
            key = min(key for key, value in rival.items() if labels.get(key) != value)
            bounds.append(Requirement(key, "NotIn", (rival[key],)))
    bounds += equalities({key: labels[key] for key in (*keys, names.REVOCABLE_LABEL) if key and key in labels})
    if names.REVOCABLE_LABEL not in labels and nodes.domains(names.REVOCABLE_LABEL).any():
        bounds.append(Requirement(names.REVOCABLE_LABEL, "DoesNotExist"))
    return tuple(dict.fromkeys(bounds))
