"""A key that fails backs off alone."""

import asyncio

import uvloop

from abreast.control.runtime.workqueue import WorkQueue


def test_a_key_that_fails_is_logged_and_tried_again_while_the_others_go_on(caplog):
    async def play():
        queue, looks = WorkQueue(), []

        def choose(key):
            looks.append(key)
            if key == "odd" and looks.count(key) < 3:
                raise OverflowError("too late")

        for key in ("odd", "sound"):
            queue.add(key)
        while looks.count("odd") < 3:
            for key in await queue.take():
                queue.serve(key, lambda key=key: choose(key))
        return looks

    assert asyncio.run(play()) == ["odd", "sound", "odd", "odd"]
    assert "OverflowError: too late" in caplog.text


def test_the_pauses_of_a_key_grow_though_its_object_is_gone():
    async def failing():
        raise OverflowError

    async def play():
        queue = WorkQueue()
        queue.add("gone")
        for _ in range(3):
            await queue.take()
            queue.forget("gone")
            queue.serve("gone", lambda: failing)
        await queue.take()
        failures = dict(queue._failures)
        queue.serve("gone", lambda: None)
        return failures, queue._failures

    assert asyncio.run(play()) == ({"gone": 3}, {})


def test_a_step_that_turns_its_cancellation_into_an_error_ends_quietly_once_the_queue_is_closed():
    async def step():
        try:
            await asyncio.Future()
        except asyncio.CancelledError:  # as happens if a request times out at that very moment
            raise TimeoutError from None

    async def run():
        queue = WorkQueue()
        queue.start("a", step)
        await asyncio.sleep(0)
        (task,) = asyncio.all_tasks() - {asyncio.current_task()}
        queue.close()
        await task
        return queue.is_due("a")

    assert asyncio.run(run()) is False


def test_a_timer_that_is_due_at_once_can_be_set_again_on_the_operators_own_loop():
    async def set_twice():
        queue = WorkQueue()
        queue.add_after("a", 0)
        queue.add_after("a", 0)
        return await queue.take()

    assert uvloop.run(set_twice()) == ["a"]
