"""The operator, with a metric for the longest time that its event loop has been blocked since the last scrape.

Usage: as `python -m abreast`.
"""

import asyncio
import time
from typing import Any

from prometheus_client import Gauge

from abreast.__main__ import main
from abreast.app import process

_TICK = 0.005
_blocks = [0.0]


async def _tick() -> None:
    while True:
        started = time.perf_counter()
        await asyncio.sleep(_TICK)
        _blocks[0] = max(_blocks[0], time.perf_counter() - started - _TICK)


def _take() -> float:
    longest, _blocks[0] = _blocks[0], 0
    return longest


async def _timed(*arguments: Any, run: Any = process.run_operator) -> None:
    ticking = asyncio.create_task(_tick())
    await run(*arguments)
    ticking.cancel()


if __name__ == "__main__":
    Gauge("benchmark_longest_block_seconds", "Since the last scrape").set_function(_take)
    process.run_operator = _timed  # type: ignore[assignment]
    main()
