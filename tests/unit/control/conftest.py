"""The control loop's tests run against the in-memory cluster. They read as the end-to-end tests do."""

import asyncio
import itertools
import logging
import math
from datetime import timedelta

import async_solipsism
import pytest

from abreast import clock
from abreast.app import plugins
from abreast.control.release import status_pace
from tests.e2e.api import Patience
from tests.unit.world import START
from tests.virtual.cluster import VirtualCluster


@pytest.fixture
def loop(monkeypatch):
    with asyncio.Runner(loop_factory=async_solipsism.EventLoop) as runner:
        loop = runner.get_loop()
        readings = itertools.count()

        def elapsed():
            """As with a real clock no two readings are the same, or a rounding error could be waited on for ever."""
            return loop.time() + next(readings) * 1e-7

        monkeypatch.setattr(clock, "monotonic", lambda: 1000 + elapsed())
        monkeypatch.setattr(clock, "now", lambda: START + timedelta(seconds=elapsed()))
        yield loop


@pytest.fixture
def cluster(loop, way, monkeypatch, caplog):
    monkeypatch.setattr(plugins, "entry_points", lambda group: ())  # the search would be a tenth of a test's time
    monkeypatch.setattr(status_pace, "_BURST_OF_A_GANG", math.inf)  # it would hide a loop of writes
    cluster = VirtualCluster(loop, direct=way == "direct")
    monkeypatch.setattr(Patience, "now", loop.time)
    monkeypatch.setattr(Patience, "sleep", cluster.wait)
    yield cluster
    assert [each.message for each in caplog.get_records("call") if each.levelno >= logging.ERROR] == []


@pytest.fixture
def operator(cluster):
    return cluster.operator


@pytest.fixture
def scheduler(cluster):
    return cluster.scheduler
