"""The time, for the layers that may read it. The tests of the control loop put a virtual clock in its place."""

import time
from datetime import UTC, datetime

monotonic = time.monotonic


def now() -> datetime:
    return datetime.now(UTC)
