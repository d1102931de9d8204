"""Python's cycle collector, set for a process that keeps a large cache."""

import atexit
import gc


def tune_collector() -> None:
    """By default it walks the cache again and again while modules load or events are parsed, and finds nothing."""
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)  # and once more at the exit
