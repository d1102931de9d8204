"""How often the page asks, and what it shows while there is no answer. On virtual time."""

import asyncio

import async_solipsism
import pytest

from abreast import clock
from abreast.kube.errors import SetupError, UnavailableError
from abreast.ui.feed import Feed, Reading


class Cluster:
    def __init__(self, loop):
        self.loop, self.asked, self.seconds, self.error = loop, 0, 0.1, None
        self.feed = Feed(self.ask)

    async def ask(self, command, arguments, warn):
        self.asked += 1
        await asyncio.sleep(self.seconds)
        if self.error:
            raise self.error
        return {"number": self.asked}

    def watch(self, seconds, tabs=1):
        """Each tab reads once a second. Returns the last reading."""

        async def poll():
            end = clock.monotonic() + seconds
            while clock.monotonic() < end:
                await asyncio.sleep(1)
                readings = await asyncio.gather(*(self.feed.read("Overview", {}) for _ in range(tabs)))
            return readings[0]

        return self.loop.run_until_complete(poll())


@pytest.fixture
def cluster(monkeypatch):
    with asyncio.Runner(loop_factory=async_solipsism.EventLoop) as runner:
        monkeypatch.setattr(clock, "monotonic", runner.get_loop().time)
        yield Cluster(runner.get_loop())


def test_many_tabs_ask_a_sixth_of_what_a_namespace_may(cluster):
    assert cluster.watch(60, tabs=10).answer == {"number": cluster.asked}
    assert 7 <= cluster.asked <= 10


@pytest.mark.parametrize("error", [None, SetupError("it ran out of time")])
def test_slow_answers_and_slow_failures_are_asked_for_a_tenth_of_the_time(cluster, error):
    cluster.seconds, cluster.error = 5, error
    assert cluster.watch(500).trouble == str(error or "")
    assert cluster.asked == 10


def test_a_dump_is_asked_once_however_long_that_takes(cluster):
    cluster.seconds, cluster.feed = 40, Feed(cluster.ask, is_live=False)
    assert cluster.watch(20) == Reading()
    assert cluster.watch(1000).answer == {"number": 1}


@pytest.mark.parametrize(
    ("error", "seconds", "trouble"),
    [
        (UnavailableError(0, "refused"), 0, "the connection to the cluster is lost (refused)"),
        (UnavailableError(503, "etcd is away"), 0, "the API server says: etcd is away"),
        (SetupError("no operator answers"), 5, "no operator answers"),
        (None, 40, "the cluster is slow to answer"),
    ],
)
def test_the_last_answer_is_kept_with_the_trouble_until_a_new_one_comes(cluster, error, seconds, trouble):
    first = cluster.watch(1).answer
    cluster.error, cluster.seconds = error, seconds
    reading = cluster.watch(30)
    assert (reading.answer, reading.trouble) == (first, trouble)
    cluster.error, cluster.seconds = None, 0.1
    reading = cluster.watch(150)
    assert (reading.answer == first, reading.trouble) == (False, "")
