"""Tunes Python's garbage collector for a process that keeps a large cache."""

import atexit
import gc


def tune_collector() -> None:
    """Collect less often.

    By default the collector rescans the cache repeatedly while modules load or events are parsed, and frees nothing.
    The young generations stay small enough that a collection of them holds up no start.
    """
    gc.set_threshold(2000, 3, 3000)
    atexit.register(gc.freeze)  # skips the collection at exit
