"""A whole cluster in one event loop on virtual time, with the interface of the end-to-end tests' cluster.

Time passes only while a test waits, and an hour of it takes about a second.
"""

import asyncio
import contextlib
import itertools
from functools import partial

from abreast import clock
from abreast.adapters.enabled import Adapters
from abreast.adapters.workload_admission import admit_workload, record_submitter, review_workload
from abreast.api.config import Config
from abreast.app.setup import load_setup
from abreast.app.sources import informers, new_cache
from abreast.control.manager import Manager
from abreast.gang.admission import PodRefusedError, admit
from abreast.kube.resources import PODS
from abreast.sandbox.kubelets import Kubelets
from tests.builders import QUEUE
from tests.e2e.api import ApiError
from tests.e2e.cluster import Cluster
from tests.settings import QUICK
from tests.virtual.api_server import ApiServer, Request
from tests.virtual.client import HOME, VirtualClient
from tests.virtual.components import BUILT_IN, JobController, Scheduler


class Operator:
    """What a leader runs. The Lease, kopf and the webhook's server need the real control plane."""

    def __init__(self, server, loop):
        self._server, self._loop, self.task = server, loop, None
        self.client = VirtualClient(server)
        self.has_provisioning_api, self._led_until = False, None

    def start(self, config=None, **setup):
        """`config` is added to the tests' usual one, and `setup` replaces fields of the operator's Setup."""
        self.stop()
        config = Config.model_validate(QUICK | {"webhook": {"hosts": ["unserved"]}} | (config or {}))
        adapters = Adapters(config)
        self._server.webhook = partial(_admit, adapters, self._server)
        self._server.workload_webhook = partial(_review, adapters, self._server)
        self.task = self._loop.create_task(self._lead(load_setup(config)._replace(**setup)))

    def stop(self):
        """At once, as kill -9 does."""
        if self.task:
            self.task.cancel()
            self._loop.run_until_complete(asyncio.wait([self.task]))
            self.task, self._led_until = None, clock.now()

    async def _lead(self, setup):
        cache = new_cache(setup.config, HOME)
        cache.usage.led_until = self._led_until
        by_kind = informers(self.client, cache)
        watches, pods = by_kind.values(), by_kind[PODS]
        async with asyncio.TaskGroup() as tasks:
            await asyncio.gather(*(each.list() for each in watches))
            for each in watches:
                tasks.create_task(each.run())
            await Manager(self.client, cache, setup, lambda: self.has_provisioning_api, pods.catch_up).run()


def _admit(adapters, server, pod):
    try:
        adapters.adapt(pod)
        admit(pod, queued=_is_queued(server, pod))
    except PodRefusedError as error:
        raise ApiError(400, str(error)) from error


def _review(adapters, server, workload, old):
    if (
        not adapters.workloads.find(workload.get("apiVersion"), workload.get("kind"))
        or workload["kind"] == "ReplicaSet"
    ):
        return
    queued = _is_queued(server, workload)
    try:
        if old is None:
            admit_workload(adapters, workload, queued=queued)
        review_workload(adapters, workload, old, "", queued=queued)
        record_submitter(adapters, workload, old, {"username": server.user})
    except PodRefusedError as error:
        raise ApiError(400, str(error)) from error


def _is_queued(server, body):
    namespace = server.objects["namespaces"].get(("", body["metadata"]["namespace"]), {"metadata": {}})
    return QUEUE in namespace["metadata"].get("labels", {})


class VirtualCluster(Cluster):
    def __init__(self, loop, direct=False):
        self.server, self.namespace, self.direct, self.gate_in_templates = "", "test", direct, False
        self._loop, self._made, self._node_numbers = loop, [], itertools.count(1)
        self.api = ApiServer()
        self.scheduler, self.operator = Scheduler(self.api), Operator(self.api, loop)
        self._controllers = [each(self.api) for each in BUILT_IN]
        (self.job_controller,) = (each for each in self._controllers if isinstance(each, JobController))
        parts = (self.scheduler, *self._controllers, Kubelets(VirtualClient(self.api)))
        self._tasks = [loop.create_task(each.run()) for each in parts]
        labels = {"kubernetes.io/metadata.name": self.namespace}
        self.create({"kind": "Namespace", "metadata": {"name": self.namespace, "labels": labels}})
        self.operator.start()
        self.wait(0.1)

    def start(self, coroutine):
        self._tasks.append(self._loop.create_task(coroutine))

    @contextlib.contextmanager
    def refusing_pods(self, prefix):
        """Meanwhile admission refuses the pods whose names begin so."""

        def refuse(pod):
            if pod["metadata"]["name"].startswith(prefix):
                raise ApiError(403, "not today")
            webhook(pod)

        webhook, self.api.webhook = self.api.webhook, refuse
        with contextlib.ExitStack() as retries:
            yield
            self.api.webhook = webhook
            for each in self._controllers:
                retries.enter_context(each.frozen())

    def wait(self, seconds):
        self._loop.run_until_complete(asyncio.sleep(seconds))
        for task in filter(None, (*self._tasks, self.operator.task)):
            if task.done() and not task.cancelled():
                task.result()

    def _request(self, method, url, query, body, content):
        return self.api.handle(Request.parse(method, url, body), query, content)
