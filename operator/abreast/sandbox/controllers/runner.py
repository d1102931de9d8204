"""Watches the cluster, calls a workload's stand-in when it or anything that it owns changes, and makes the writes."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

from abreast.api.resource import Resource
from abreast.cluster.store import either
from abreast.control.runtime.workqueue import Step, WorkQueue
from abreast.kube.client import Client
from abreast.kube.errors import StaleError
from abreast.kube.informer import Informer
from abreast.kube.resources import NODES, PODS
from abreast.sandbox.controllers import jobset, kubeflow, lws, mpi, ray, spark, trainer
from abreast.sandbox.controllers.view import JOBS, STATEFUL_SETS, Object, View
from abreast.sandbox.controllers.writes import Create, Delete, Patch, SetStatus, Write, Writes

_STAND_INS: dict[Resource, Callable[[Object, View], Writes]] = {
    jobset.JOB_SETS: jobset.reconcile,
    **dict.fromkeys(kubeflow.FRAMEWORKS, kubeflow.reconcile),
    trainer.TRAIN_JOBS: trainer.reconcile,
    mpi.MPI_JOBS: mpi.reconcile,
    ray.RAY_CLUSTERS: ray.reconcile_cluster,
    ray.RAY_JOBS: ray.reconcile_job,
    spark.SPARK_APPLICATIONS: spark.reconcile,
    lws.LEADER_WORKER_SETS: lws.reconcile,
}
CUSTOM_RESOURCES = (*_STAND_INS, trainer.RUNTIMES, trainer.CLUSTER_RUNTIMES)
# These kinds are named by a workload that does not own them.
_NAMED_BY = {
    trainer.RUNTIMES: trainer.TRAIN_JOBS,
    trainer.CLUSTER_RUNTIMES: trainer.TRAIN_JOBS,
    ray.RAY_CLUSTERS: ray.RAY_JOBS,
}
_WATCH_SECONDS = 600


class Controllers:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._queue: WorkQueue[str] = WorkQueue()  # of UIDs
        self.view = View((PODS, NODES, JOBS, STATEFUL_SETS, *CUSTOM_RESOURCES))
        for store in self.view.stores.values():
            store.on_change.append(self._changed)

    async def run(self) -> None:
        informers = [Informer(self._client, kind, store, optional=True) for kind, store in self.view.stores.items()]
        async with asyncio.TaskGroup() as tasks:
            for informer in informers:
                tasks.create_task(informer.run(_WATCH_SECONDS))
            for informer in informers:
                await informer.synced.wait()
            with contextlib.closing(self._queue):
                while True:
                    for uid in await self._queue.take():
                        self._queue.serve(uid, partial(self._next, uid))

    def _changed(self, old: Object | None, new: Object | None) -> None:
        changed = either(old, new)
        affected = list(self.view.lineage(changed))
        if changed.resource in _NAMED_BY:
            affected += self.view.stores[_NAMED_BY[changed.resource]].records.values()
        for each in affected:
            if each.resource in _STAND_INS:
                self._queue.add(each.uid)

    def _next(self, uid: str) -> Step | None:
        workload = self.view.by_uid.get(uid)
        if workload is None or workload.is_deleted:
            return None
        writes = list(_STAND_INS[workload.resource](workload, self.view))
        return partial(self._write_all, writes) if writes else None

    async def _write_all(self, writes: list[Write]) -> None:
        for write in writes:
            await self._write(write)

    async def _write(self, write: Write) -> None:
        """The answer goes into the view, so that the next call doesn't ask for the same write again."""
        client, stores = self._client, self.view.stores
        match write:
            case Create(resource, body):
                stores[resource].put(await client.create(resource, body))
            case Patch(target, patch, subresource):
                stores[target.resource].update(await client.patch(target.resource, target, patch, subresource))
            case SetStatus(target, status):
                stores[target.resource].update(await client.replace_status(target.resource, target, status))
            case Delete(target):
                await self._delete(target)

    async def _delete(self, target: Object) -> None:
        with contextlib.suppress(StaleError):
            await self._client.delete(target.resource, target, any_version=True, cascade=True)
        left, store = await self._client.find(target.resource, target.key), self.view.stores[target.resource]
        if left:
            store.update(left)
        else:
            store.remove(target)
