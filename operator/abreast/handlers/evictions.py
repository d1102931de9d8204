"""Keeps the eviction of a member from a node that is being drained from counting as a failure of its Job.

It refuses no eviction. The leader does the same once it sees the pod go, but may come after the Job controller.
"""

import logging

from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.cluster.cache import Cache
from abreast.gang import patches
from abreast.kube.client import Client
from abreast.kube.errors import ApiError
from abreast.kube.resources import PODS

logger = logging.getLogger(__name__)

PATH = "evict"


async def before_eviction(client: Client, cache: Cache, key: Key) -> None:
    pod = cache.pods.records.get(key)
    if not (isinstance(pod, Member) and pod.pin and pod.node and pod.job_tracked_at is not None) or pod.finished:
        return
    is_budgeted = any(each.covers(pod) for each in cache.budgets.records.values())  # it may stay, so must stay tracked
    if cache.is_draining(pod.node) and not (pod.failure or pod.has_succeeded or is_budgeted):
        try:
            await client.patch(PODS, pod, patches.stop_tracking(pod))
        except ApiError as error:
            logger.debug("%s stays tracked by its Job: %r", key, str(error))
