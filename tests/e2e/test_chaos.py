"""A seeded stream of gangs and faults, with two replicas and a checker that shares no code with them."""

import contextlib
import json
import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from statistics import median

import pytest

from tests.builders import GPU
from tests.chaos.checker import Checker
from tests.chaos.faults import Faults
from tests.chaos.workload import (
    GPUS_PER_NODE,
    LARGE,
    OPERATOR_FEATURES,
    RUN_SECONDS,
    SMALL,
    TIMEOUT_SECONDS,
    Workload,
)
from tests.e2e.api import eventually

SEED = int(os.environ.get("CHAOS_SEED", "1"))
OPEN_GANGS = 30
# A gang's own timeout can't be acted on while there is no leader or no API server.
OUTAGE_SECONDS = 45


def run(cluster, workload, gangs, faults, *, patience, partly_bound_seconds, until=lambda checker: False):
    size = workload.size
    checker = Checker(cluster, GPUS_PER_NODE, size.capabilities, size.flavor_capabilities, partly_bound_seconds)
    with contextlib.closing(checker), ThreadPoolExecutor(1) as injector:
        injected, fault, progress = 0, None, (None, 0)
        while (workload.submitted < gangs or workload.open or fault) and not until(checker):
            if fault and fault.done():
                fault, injected = fault.result(), injected + 1
            # The gangs keep pace with the faults, so that every fault meets work.
            share = (injected + 1) / len(faults) if faults else 1
            if not fault and injected < len(faults) and workload.submitted >= gangs * injected / len(faults):
                fault = injector.submit(faults[injected])
            while workload.submitted < min(gangs * share + 10, gangs) and len(workload.open) < OPEN_GANGS:
                workload.submit()
            workload.add_plain_pod()
            workload.clear_away(set(checker.completed))
            checker.check_clocks()
            if progress[0] != len(checker.completed):
                progress = len(checker.completed), time.monotonic()
            elif time.monotonic() > progress[1] + patience:
                checker.violations["never started"] = workload.open
                break
            time.sleep(0.25)
    if not checker.violations:
        with contextlib.suppress(AssertionError):
            eventually(lambda: not checker.holds(), seconds=min(patience, 45))
        checker.violations.update({"hold leaked": leaked} if (leaked := checker.holds()) else {})
    return checker


@pytest.fixture(autouse=True)
def _needs_the_device_api(sandbox):
    if sandbox.control_plane.minor_version < 34:
        pytest.skip("the workload has claims of resource.k8s.io/v1, which is served from 1.34")


@pytest.fixture
def slow_scheduler(scheduler):
    scheduler.stop()
    scheduler.start(rate_limited=True)
    yield
    scheduler.stop()


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("way", "gangs", "faults", "run_seconds", "usage_within"),
    [
        # A short run has too little usage to even out the pods that vanish while a watch is broken.
        ("gates", 60, 24, RUN_SECONDS, 0.2),
        pytest.param("direct", 60, 24, RUN_SECONDS, 0.2, marks=pytest.mark.long),
        # For pods that run for a second, each 10 ms by which two watches disagree is 1%.
        *(pytest.param(way, 1000, 200, RUN_SECONDS, 0.05, marks=pytest.mark.chaos) for way in ("gates", "direct")),
        pytest.param("gates", 200, 80, (5, 25), 0.01, marks=pytest.mark.chaos, id="usage"),
    ],
)
def test_the_promises_hold_under_chaos(
    replicas, cluster, sandbox, slow_scheduler, abreast, gangs, faults, run_seconds, usage_within
):
    pair = [replicas(), replicas()]
    workload = Workload(cluster, Random(SEED), run_seconds)
    deck = Faults(cluster, sandbox, [each.ready() for each in pair], workload, Random(SEED)).deck(faults)
    run_and_judge(cluster, abreast, workload, gangs, deck, usage_within)


@pytest.mark.long_chaos
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("part", "way"),
    [pytest.param(part, "direct" if part % 5 == 0 else "gates", id=f"part{part:02}") for part in range(1, 11)],
)
def test_the_promises_hold_and_memory_stays_level_in_a_large_cluster(
    replicas, cluster, sandbox, slow_scheduler, abreast, part
):
    """Only the odd parts can show a leak: in the others, each restart gives a replica's memory back."""
    pair, random = [replicas(OPERATOR_FEATURES).ready() for _ in range(2)], Random(100 * SEED + part)
    workload = Workload(cluster, Random(random.random()), (1, 8), LARGE)
    restarts = part % 2 == 0
    deck = Faults(cluster, sandbox, pair, workload, random).deck(100, restarts=restarts)
    memory = {}  # by the number of gangs that have been submitted

    def note_memory(_):
        if workload.submitted // 50 * 50 not in memory:
            memory[workload.submitted // 50 * 50] = round(max(each.resident_mib for each in pair))

    run_and_judge(cluster, abreast, workload, 1000, deck, 0.05, note_memory)

    print(f"MiB of the larger replica, by gangs submitted: {memory}")
    # Medians, since a huge gang takes 50 MiB for a moment, which could both hide a leak and look like one.
    early, late = (median(mib for gangs, mib in memory.items() if 0 <= last - gangs <= 250) for last in (500, 1000))
    if not restarts:
        assert late <= 1.1 * early


def run_and_judge(cluster, abreast, workload, gangs, deck, usage_within, meanwhile=lambda checker: None):
    workload.start_service()
    started, bound = time.monotonic(), TIMEOUT_SECONDS + OUTAGE_SECONDS

    checker = run(cluster, workload, gangs, deck, patience=180, partly_bound_seconds=bound, until=meanwhile)

    report = json.loads(abreast("usage", "-n", cluster.namespace, "--by", "namespace", "-o", "json"))["usage"]
    reported = sum(each["hours"] for each in report if each["resource"] == GPU) * 3600
    events = cluster.list("Event", fieldSelector="involvedObject.kind=PodGroup")
    reasons = Counter(each["reason"] for each in events)
    timeouts = Counter(re.sub(r"\d+", "N", each["message"])[:100] for each in events if each["reason"] == "BindTimeout")
    print(
        f"\nchaos: seed {SEED}, {gangs} gangs ({len(workload.hopeless)} too big), {workload.plain_pods} plain pods, "
        f"{time.monotonic() - started:.0f} s; longest partly bound {checker.longest_partly_bound:.0f} s of {bound}\n"
        f"faults: {dict(Counter(each.__name__ for each in deck))}\nevents: {dict(reasons)}\n"
        f"bind timeouts: {timeouts.most_common(5)}\n"
        f"GPU-seconds: {reported:.0f} reported, {checker.gpu_seconds:.0f} watched"
    )
    named = (name for names in checker.violations.values() for name in list(names)[:3] if "/" not in name)
    stuck = {name: cluster.gang(name).status or cluster.gang(f"job-{name}").status for name in named}
    assert not checker.violations, stuck
    assert len(checker.completed) == gangs - len(workload.hopeless)
    assert not checker.started & workload.hopeless
    assert reported == pytest.approx(checker.gpu_seconds, rel=usage_within)


@pytest.mark.parametrize(
    ("promise", "way"),
    [
        ("node overfilled", "direct"),
        *(
            pytest.param(promise, way, marks=pytest.mark.chaos)
            for promise, way in [
                ("partly bound", "gates"),
                ("queue over capability", "gates"),
                ("flavor over capability", "gates"),
                ("device given twice", "gates"),
                ("Job failed", "gates"),
                ("healthy member stopped", "gates"),
                ("hold leaked", "direct"),
                ("never started", "gates"),
            ]
        ),
    ],
)
def test_the_checker_catches_an_operator_that_is_broken_on_purpose(replicas, cluster, promise, way):
    path = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    replica = replicas(module="tests.chaos.broken", environment=[f"BROKEN={promise}", f"PYTHONPATH={path}"]).ready()

    # A device can be given twice only if its first holder still runs when the next gang is planned on its node.
    seconds, size = (8, 12) if promise == "device given twice" else RUN_SECONDS, SMALL
    if promise == "flavor over capability":  # one of three queues seldom gets four fifths of a flavor by chance
        size = SMALL._replace(flavor_capabilities={pool: n // 2 for pool, n in SMALL.flavor_capabilities.items()})
    workload, faults = Workload(cluster, Random(SEED), seconds, size), []
    if promise == "healthy member stopped":
        workload.start_service()
        faults = [Faults(cluster, None, [replica], workload, Random(SEED)).scaled_service]
    checker = run(
        cluster, workload, 100, faults, patience=20, partly_bound_seconds=10, until=lambda c: promise in c.violations
    )
    replica.kill(free_the_lease=True)
    cluster.delete("Pod", namespace="abreast-system")

    assert promise in checker.violations
