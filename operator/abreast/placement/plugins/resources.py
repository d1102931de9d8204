"""How many pods of a shape each node has room for, and how well they would pack there."""

import numpy as np

from abreast.api.quantity import Amounts
from abreast.placement.nodes import Floats, Ints
from abreast.placement.snapshot import Snapshot


def capacity(snapshot: Snapshot, requests: Amounts) -> Ints:
    """Like kube-scheduler, it looks only at the resources that the pod asks for."""
    fitting: Ints = np.min([snapshot.free(name) // amount for name, amount in requests], axis=0)
    return fitting


def fullness(snapshot: Snapshot, requests: Amounts) -> Floats:
    """From 0 to 1: how full each node is with one more such pod, on the pod's scarcest resource."""
    nodes = snapshot.nodes
    wanted = nodes.vector(requests)
    shares = (snapshot.used + wanted) / np.maximum(nodes.allocatable, 1)
    fullest: Floats = np.max(shares[:, wanted > 0], axis=1, initial=0)
    return fullest
