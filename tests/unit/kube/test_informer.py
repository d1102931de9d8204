"""A kind that comes and goes with its CRD."""

import asyncio

import pytest

from abreast.api.foreign import parse_foreign
from abreast.cluster.store import Store
from abreast.kube.errors import RefusedError, StaleError
from abreast.kube.informer import Informer
from abreast.workloads.jobset import JOB_SET

ONE = {"metadata": {"name": "a", "uid": "1", "resourceVersion": "5", "creationTimestamp": "2026-01-01T00:00:00Z"}}


class Server:
    error = None

    async def pages(self, *_):
        if self.error:
            raise self.error
        yield {"metadata": {"resourceVersion": "9"}, "items": [ONE]}


def test_its_objects_go_with_the_crd_but_not_with_a_passing_refusal():
    server, store = Server(), Store("JobSet", parse_foreign)
    informer = Informer(server, JOB_SET.resource, store, optional=True)

    def list_with(error):
        server.error = error
        asyncio.run(informer.list())
        return informer.is_served, len(store.records)

    assert list_with(RefusedError(403, "no right to it")) == (False, 0)
    assert list_with(None) == (True, 1)
    with pytest.raises(RefusedError):
        list_with(RefusedError(403, "the roles are not loaded yet"))
    assert len(store.records) == 1
    assert list_with(StaleError(404, "no such kind")) == (False, 0)
