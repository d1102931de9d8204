"""The operator, which also logs each time that its event loop was blocked, and how much CPU time that took.

Usage: as `python -m abreast`.
"""

import asyncio
import time
from typing import Any

from abreast.__main__ import main
from abreast.app import process

_TICK = 0.01


async def _tick() -> None:
    while True:
        started, cpu = time.perf_counter(), time.thread_time()
        await asyncio.sleep(_TICK)
        if (late := time.perf_counter() - started - _TICK) > _TICK:
            print(f"blocked {late} {time.thread_time() - cpu}", flush=True)


async def _timed(*arguments: Any, run: Any = process.run_operator) -> None:
    ticking = asyncio.create_task(_tick())
    await run(*arguments)
    ticking.cancel()


if __name__ == "__main__":
    process.run_operator = _timed  # type: ignore[assignment]
    main()
