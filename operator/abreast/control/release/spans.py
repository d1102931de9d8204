"""Times a gang's way from gate to node, for the metrics and, if they are on, for the spans."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from abreast import clock, metrics

_MAX_SPANS = 200


class Span(NamedTuple):
    phase: str
    start: float
    end: float
    failed: bool = False


Tracer = Callable[[dict[str, str | int], list[Span]], None]
"""It is given a gang's attributes and its spans. The first span covers the others."""


class Trace:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._begun: dict[str, float] = {}

    def begin(self, phase: str) -> None:
        self._begun[phase] = clock.now().timestamp()

    def end(self, phase: str, *, failed: bool = False) -> None:
        if start := self._begun.pop(phase, None):
            span = Span(phase, start, clock.now().timestamp(), failed)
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
