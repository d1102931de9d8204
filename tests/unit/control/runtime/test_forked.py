"""Work in a fork."""

import asyncio
import os
import signal

import pytest

from abreast.control.runtime.forked import in_fork

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def test_the_child_sees_the_parents_state_and_changes_none_of_it():
    state = [b"x" * 200_000]
    assert asyncio.run(in_fork(state.pop, 30)) == state[0]


@pytest.mark.parametrize("work", [signal.pause, lambda: bytearray(2**31), lambda: 1 / 0])
def test_work_that_hangs_or_takes_too_much_memory_or_fails_has_no_result(work):
    assert asyncio.run(in_fork(work, 1)) is None


def test_the_child_is_stopped_during_a_pause_and_goes_on_after_it():
    is_stopped = []

    def work():
        signal.sigwait({signal.SIGCONT})
        return b"done"

    async def pauses():
        yield True
        is_stopped.append(await asyncio.to_thread(os.waitid, os.P_ALL, 0, os.WSTOPPED))
        yield False
        await asyncio.Event().wait()

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCONT})
    try:
        assert asyncio.run(in_fork(work, 30, pauses())) == b"done"
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    assert [each.si_status for each in is_stopped] == [signal.SIGSTOP]
