"""Python's cycle collector, set for a process that keeps a large cache."""

import gc


def tune_collector() -> None:
    """By default it walks the cache again and again while a burst of events is parsed, and finds nothing."""
    gc.set_threshold(50_000, 20, 20)
