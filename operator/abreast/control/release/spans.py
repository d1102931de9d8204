"""Times the steps that take a gang from gated to bound, for the metrics and, if it is enabled, for tracing."""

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
"""Exports a gang's attributes and its spans. The first span covers all the others."""


class Trace:
    """The timed steps of one gang."""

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
