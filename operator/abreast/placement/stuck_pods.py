"""Finds the pods that should have finished terminating by now. No plan relies on their capacity."""

from datetime import datetime

from abreast.api.objects import Key, later
from abreast.api.pod import Member, Pod
from abreast.placement.residents import Residents


class StuckPods:
    def __init__(self, residents: Residents, now: datetime, slack_seconds: float) -> None:
        self._slack_seconds = slack_seconds
        terminating = (each.pod for each in residents.tagged("terminating"))
        pods = [pod for pod in terminating if (due := self.due_at(pod)) and due <= now]
        self.uids = {pod.uid for pod in pods}
        self.by_gang: dict[Key, list[Pod]] = {}
        for pod in pods:
            if isinstance(pod, Member):
                self.by_gang.setdefault(pod.group_key, []).append(pod)

    def due_at(self, pod: Pod) -> datetime | None:
        """When a terminating pod starts to count as stuck."""
        return pod.deletion_deadline and later(pod.deletion_deadline, self._slack_seconds)
