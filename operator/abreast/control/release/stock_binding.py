"""The built-in bind plugin, which runs last. It binds volumes and pods in the way that kube-scheduler does."""

from abreast import metrics
from abreast.api import names
from abreast.api.grant import Grant, spell_grant
from abreast.api.objects import Key, Record, identity
from abreast.api.storage import SELECTED_NODE
from abreast.cluster.cache import Cache
from abreast.control.bind_plugin import Binding, BindPlugin
from abreast.gang import patches
from abreast.kube.client import Client
from abreast.kube.errors import StaleError
from abreast.kube.resources import CLAIMS, PODS, VOLUMES


class StockBinding(BindPlugin):
    def __init__(self, client: Client, cache: Cache) -> None:
        super().__init__(client)
        self._cache = cache
        self.grants: dict[Key, Grant] = {}  # the grant to write on the members of each gang that is being bound

    async def bind_volumes(self, binding: Binding) -> None:
        """Pre-binds each chosen volume, or sets the claim's selected node. Kubernetes' controllers do the rest."""
        cache = self._cache
        for choice in binding.volumes:
            claim, volume = (
                cache.claims.records.get(choice.claim),
                cache.volumes.records.get(Key("", choice.volume or "")),
            )
            if claim is None or (choice.volume and volume is None):
                raise StaleError(404, f"the claim {choice.claim} or its volume has gone")
            if cache.is_being_bound(choice):
                continue
            if volume:
                reference = {"apiVersion": "v1", "kind": CLAIMS.kind, "uid": claim.uid, **claim.key._asdict()}
                meta = {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}
                patch = {"metadata": meta, "spec": {"claimRef": reference}}
                cache.volumes.update(await self.client.patch(VOLUMES, volume, patch))
            else:
                patch = {"metadata": {"annotations": {SELECTED_NODE: binding.node}}}
                cache.claims.update(await self.client.patch(CLAIMS, claim, patch))

    async def bind(self, binding: Binding) -> bool:
        pod, node = binding.pod, binding.node
        grant = self.grants[pod.group_key].for_member(pod.requests, pod.role)
        patch = patches.tolerate(pod, self._cache.tolerations_for(pod, node, grant.queue))
        if names.GATE in pod.gates:  # the pod's template had the gate, and a gated pod can't be bound
            patch.append(patches.remove_gate(pod))
        if patch:
            patched = await self.client.patch(PODS, pod, patch)
            self._cache.pods.update(patched)
            pod = pod.with_fields(gates=(), version=Record(**identity(patched)).version)
        notes = {names.RESERVED_NODE_ANNOTATION: node, names.GRANT_ANNOTATION: spell_grant(grant)}
        await self.client.bind(pod, node, notes)
        self._cache.pods.assume(pod, lambda: pod.with_fields(node=node, pin=node, annotated=True, grant=grant))
        metrics.RELEASED.inc()
        return True
