"""Work in a fork."""

import asyncio
import mmap
import signal
import time

import pytest

from abreast.control.runtime.forked import in_fork

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def test_the_child_sees_the_parents_state_and_changes_none_of_it():
    state = [b"x" * 200_000]
    assert asyncio.run(in_fork(state.pop, 30)) == state[0]


@pytest.mark.parametrize("work", [signal.pause, lambda: bytearray(2**31), lambda: 1 / 0])
def test_work_that_hangs_or_takes_too_much_memory_or_fails_has_no_result(work):
    assert asyncio.run(in_fork(work, 1)) is None


def work_with_a_pause(pause_seconds, seconds):
    """Returns when the work ended, if it did, and when the pause ended."""
    has_paused, resumed = mmap.mmap(-1, 1), []

    def work():
        while not has_paused[0]:
            pass
        until = time.process_time() + 0.1
        while time.process_time() < until:
            sum(range(10_000))
        return str(time.time()).encode()

    async def pauses():
        yield True
        has_paused[0] = True
        await asyncio.sleep(pause_seconds)
        resumed.append(time.time())
        yield False

    return asyncio.run(in_fork(work, seconds, pauses())), resumed


def test_the_child_does_no_work_during_a_pause_and_goes_on_after_it():
    ended, [resumed] = work_with_a_pause(0.5, 60)
    assert float(ended) > resumed


def test_the_child_runs_out_of_time_during_a_pause_too():
    assert work_with_a_pause(60, 1) == (None, [])


def test_the_child_goes_on_once_the_pauses_have_ended():
    async def pauses():
        yield True

    assert asyncio.run(in_fork(lambda: b"%d" % len(set(range(10**6))), 30, pauses())) == b"1000000"
