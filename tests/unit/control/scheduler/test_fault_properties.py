"""Faults meet random Jobs while they drain, earmark and evict. Nothing fails, spins or overfills, and all run."""

from contextlib import ExitStack
from random import Random

import pytest

from tests.e2e.cluster import condition_of
from tests.settings import examples
from tests.unit.control.scheduler.faults import Faults
from tests.unit.control.scheduler.random_jobs import set_up, submit_jobs

pytestmark = pytest.mark.both_ways

_RARE_CASES = {
    266: "a gang reclaims a surplus member, and its own reservation moves the shares",
    300: "a queue is over its capability while one of its gangs is about to borrow a spare",
}


def has_ended(cluster, gang):
    """A PodGroup that is made again after its Job's end waits for members."""
    return any(condition_of(cluster.get("Job", gang.name), each) for each in ("Complete", "Failed"))


def check(cluster, monkeypatch, caplog, seed):
    random, gangs = Random(seed), []
    config, watcher = set_up(cluster, monkeypatch, random)
    config["scheduling"]["estimateStarts"] = seed % 20 == 2  # seldom, since on virtual time they never rest
    faults = Faults(cluster, random, gangs)
    if seed % 2:
        faults.slow_down_requests()
    with ExitStack() as lasting:
        for gang in submit_jobs(cluster, random, watcher):
            gangs.append(gang)
            lasting.close()
            if len(gangs) == 1 or random.random() < 0.1:
                cluster.operator.start(config)
            if random.random() < 0.8:
                lasting.enter_context(faults.draw())
            cluster.wait(random.choice([0, 1]))
    for _ in range(2 * len(gangs)):
        for gang in (each for each in gangs if each.status.get("phase") == "Running"):
            gang.finish()
        cluster.wait(30)

    assert watcher.failures == []
    waiting = [
        gang for gang in gangs if gang.status["phase"] in ("Pending", "Waiting") and not has_ended(cluster, gang)
    ]
    stuck = [gang for gang in waiting if gang.condition("Scheduled")["reason"] != "NeverFits"]
    assert [f"{gang.name}: {gang.status['message']}" for gang in stuck] == []
    assert [gang.name for gang in gangs if gang.holds] == []
    caplog.records[:] = [each for each in caplog.records if not each.message.startswith("the operator has no profile")]


@pytest.mark.parametrize("seed", [*range(examples(3)), *_RARE_CASES])
def test_every_gang_that_can_fit_runs_in_the_end(cluster, monkeypatch, caplog, seed):
    check(cluster, monkeypatch, caplog, seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3, 60))
def test_the_same_with_many_seeds(cluster, monkeypatch, caplog, seed):
    check(cluster, monkeypatch, caplog, seed)
