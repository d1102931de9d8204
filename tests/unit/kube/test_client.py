"""The leader's client, against a server on loopback that answers everything."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from kubernetes.aio.client import Configuration

from abreast.api.config import ClientLimits
from abreast.kube.client import Client
from abreast.kube.credentials import Credentials


@pytest.mark.parametrize(("rate", "answered"), [(0.001, 3), (0, 5)], ids=["limited", "no limit"])
def test_requests_past_the_burst_wait_and_the_leases_own_do_not(rate, answered):
    async def answer(_):
        return web.json_response({})

    async def count_answers():
        async with (
            RawTestServer(answer) as server,
            Client(Credentials(Configuration(host=str(server.make_url(""))), "ops")) as unlimited,
        ):
            leader = unlimited.fenced(lambda: True, ClientLimits(requests_per_second=rate, burst=3))
            requests = [asyncio.create_task(leader.version()) for _ in range(5)]
            await asyncio.gather(*requests[:answered])
            for _ in range(20):  # any that was let through has its answer long before these do
                await unlimited.version()
            return sum(each.done() for each in requests)

    assert asyncio.run(count_answers()) == answered
