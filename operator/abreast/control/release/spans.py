"""Times a gang's way from gate to node, for the metrics and, if they are on, for the spans."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from abreast import metrics

_MAX_SPANS = 200


class Span(NamedTuple):
    phase: str
    start: float
    end: float
    failed: bool = False


Tracer = Callable[[dict[str, str | int], list[Span]], None]
"""It is given a gang's attributes and its legs. The first leg spans the others."""


class Trace:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._begun: dict[str, float] = {}

    def begin(self, phase: str) -> None:
        self._begun[phase] = time.time()

    def end(self, phase: str, *, failed: bool = False) -> None:
        if start := self._begun.pop(phase, None):
            span = Span(phase, start, time.time(), failed)
            metrics.PHASE_SECONDS.labels(phase).observe(max(span.end - start, 0))
            self.spans = [*self.spans[-_MAX_SPANS:], span]

    @contextmanager
    def phase(self, phase: str) -> Iterator[None]:
        self.begin(phase)
        try:
            yield
        except Exception:
            self.end(phase, failed=True)
            raise
        self.end(phase)

    async def timed(self, phase: str, step: Callable[[], Awaitable[None]]) -> None:
        with self.phase(phase):
            await step()
