"""Keeps autoscalers from removing nodes on which capacity is held for a gang.

The gang's pods are not bound there yet, so those nodes can look empty.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import partial

from abreast.api import names
from abreast.api.node import Node
from abreast.api.objects import Key, Raw
from abreast.cluster.cache import Cache
from abreast.control.runtime.controller import Controller
from abreast.control.runtime.workqueue import Step
from abreast.control.scheduler.gangs import GangCache
from abreast.gang import patches
from abreast.kube.client import Client
from abreast.kube.resources import NODES

_LEAST_BATCHES = 5  # Karpenter, the quicker autoscaler, checks a node again 15 seconds after choosing it


class HeldNodesController(Controller[str]):
    """Annotates a node once the same gang has held it for a few batches, so a hold that soon ends costs no write."""

    pause, polls = 1, True

    def __init__(self, client: Client, cache: Cache, gang_cache: GangCache, *, enabled: bool) -> None:
        super().__init__()
        self._client, self._cache, self._gang_cache, self._enabled = client, cache, gang_cache, enabled
        self._batches: dict[tuple[Key, str], int] = {}  # for how many in a row each hold has been seen
        self._to_protect: set[str] = set()

    def keys_to_reconcile(self, due: list[str]) -> Iterable[str]:
        """Returns the nodes whose annotations must change."""
        if not self._gang_cache.has_planned:  # before its first plan, a new leader would think that no node is held
            return ()
        holds = self._holds() if self._enabled else set()
        self._batches = {each: self._batches.get(each, 0) + 1 for each in holds}
        lasting = {node for (_, node), batches in self._batches.items() if batches >= _LEAST_BATCHES}
        nodes = self._cache.nodes.records
        protected = {node.name for node in nodes.values() if names.HELD_ANNOTATION in node.protection}
        self._to_protect = {name for name in lasting - protected if Key("", name) in nodes}
        return self._to_protect | (protected - {node for _, node in holds})

    def reconcile(self, key: str, now: datetime) -> Step:
        node = self._cache.nodes.records[Key("", key)]
        patch = patches.protect_node(node) if key in self._to_protect else patches.unprotect_node(node)
        return partial(self._patch, node, patch)

    def _holds(self) -> set[tuple[Key, str]]:
        """Returns a (gang, node) pair for each node where capacity is kept for pods that are not yet bound."""
        placeholders = {(key, pod.nominated) for key, pod in self._cache.gangs.placeholders() if pod.nominated}
        return self._gang_cache.held_nodes | placeholders

    async def _patch(self, node: Node, patch: Raw) -> None:
        # Through the status subresource, as the kubelet does for its annotations.
        self._cache.nodes.update(await self._client.patch(NODES, node, patch, "status"))
