"""Orders the gangs of a queue that goes by time: shortest first or, with time slices, the unserved first."""

import math
from datetime import datetime, timedelta

from abreast.api.queue import QueueSpec
from abreast.api.run_times import RunTimes, guess
from abreast.placement.demand import Demand


def is_by_time(queue: QueueSpec) -> bool:
    return queue.ordering == "ShortestFirst" or (queue.ordering == "Fair" and queue.time_slice_seconds > 0)


def overdue_at(gang: Demand, queue: QueueSpec) -> datetime:
    """When the gang has waited for the queue's patience, and so goes before all that have not."""
    return gang.since + timedelta(seconds=gang.ran_seconds + queue.patience_seconds)


def seconds_of(gang: Demand, queue: QueueSpec, times: RunTimes) -> float:
    """The time by which it is ordered until then. A gang of which nothing is known goes last."""
    if queue.ordering != "ShortestFirst":
        return slice_key(gang, queue)
    # One that was stopped has shown that it is not as short as all that.
    return min(max(guess(times, gang.user) or math.inf, 2 * gang.ran_seconds), gang.limit or math.inf)


def slice_key(gang: Demand, queue: QueueSpec) -> float:
    """Gangs that have yet to have a slice are equal. After them comes the one that has waited longest in all."""
    return 0 if gang.ran_seconds < queue.time_slice_seconds else gang.since.timestamp() + gang.ran_seconds


def time_key(gang: Demand, queue: QueueSpec, times: RunTimes, now: datetime) -> list[float]:
    """Overdue gangs go by how long they have waited, not by age, or old ones that take turns would always be first."""
    if now >= (due := overdue_at(gang, queue)):
        return [-1, due.timestamp()]
    return [seconds_of(gang, queue, times), gang.since.timestamp()]
