"""Fills the sandbox with a made-up lab: two models of GPU, three teams, a month of usage, and Jobs that keep coming."""

import itertools
import random
from datetime import UTC, datetime, timedelta

from abreast import clock
from abreast.api import names
from abreast.api.objects import Raw, timestamp
from abreast.api.usage import Account, DayUsage, key_of, midnight
from abreast.sandbox.kubectl import Kubectl
from abreast.sandbox.manifests import GPU, MODEL_LABEL, NodePool, node_pools

_POOLS = [NodePool("H100", 16, 8), NodePool("A100", 8, 8)]
_DESERVED = {"vision": {"h100": 56, "a100": 16}, "speech": {"h100": 40, "a100": 16}, "robots": {"h100": 16, "a100": 16}}
_JOBS = [  # name, members, GPUs of each, and whether it has a time limit
    ("pretrain", 6, 8, True),
    ("finetune", 2, 8, True),
    ("finetune", 3, 8, True),
    ("eval", 1, 4, True),
    ("eval", 2, 2, True),
    ("sweep", 1, 2, False),
    ("sweep", 1, 1, False),
    ("notebook", 1, 1, False),
]
_LIVE_JOBS, _KEPT_JOBS = 30, 10
_LOOK_EVERY = 10
_DAYS_OF_USAGE = 29


class Lab:
    def __init__(self, kubectl: Kubectl) -> None:
        self._kubectl, self._random, self._numbers = kubectl, random.Random(1), itertools.count(1)
        self._looked_at = -float(_LOOK_EVERY)

    def set_up(self) -> None:
        nodes = list(node_pools(_POOLS, nodes_in_rack=4))
        nodes[14]["spec"] = {"unschedulable": True}
        nodes[15]["metadata"]["labels"][names.QUARANTINED_LABEL] = "true"
        namespaces = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}} for team in _DESERVED]
        flavors = [_ours("Flavor", model.lower(), {"nodeSelector": {MODEL_LABEL: model}}) for model, *_ in _POOLS]
        self._kubectl.apply([*nodes, *namespaces, *flavors, *map(_queue, _DESERVED), *_reservations(), *self._usage()])

    def step(self) -> None:
        """Call it often. It replaces the Jobs that have ended, and deletes the oldest of those."""
        if clock.monotonic() < self._looked_at + _LOOK_EVERY:
            return
        self._looked_at = clock.monotonic()
        jobs = self._kubectl.get("jobs", "-A", "-l", "app=sample-lab")["items"]
        ended = sorted(
            (job for job in jobs if "completionTime" in job["status"]), key=lambda job: job["status"]["completionTime"]
        )
        for meta in (job["metadata"] for job in ended[:-_KEPT_JOBS]):
            self._kubectl.succeeds("delete", "job", meta["name"], "-n", meta["namespace"], "--wait=false")
        for _ in range(_LIVE_JOBS - len(jobs) + len(ended)):
            team = self._random.choice(list(_DESERVED))
            user = f"{team}-user-{self._random.randint(1, 3)}"
            self._kubectl.apply([self._job(team)], f"--as={user}", "--as-group=system:masters")

    def _job(self, team: str) -> Raw:
        name, members, gpus, has_limit = self._random.choice(_JOBS)
        seconds = self._random.randint(60, 400)
        meta: Raw = {"name": f"{name}-{next(self._numbers)}", "namespace": team}
        meta["labels"] = {names.QUEUE_LABEL: team, "app": "sample-lab"}
        if has_limit:
            meta["annotations"] = {names.SPEC_ANNOTATION: f"maxRuntimeSeconds: {seconds * 3 // 2}"}
        worker = {"name": "worker", "image": "busybox:1.37", "command": ["sleep", str(seconds)]}
        pod = {"restartPolicy": "Never", "containers": [worker | {"resources": {"limits": {GPU: gpus}}}]}
        spec = {"parallelism": members, "completions": members, "template": {"spec": pod}}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": meta, "spec": spec}

    def _usage(self) -> list[Raw]:
        days = []
        for back in range(1, _DAYS_OF_USAGE + 1):
            day = datetime.now(UTC).date() - timedelta(days=back)
            usage = DayUsage(day, midnight(day + timedelta(days=1)))
            for team, shares in _DESERVED.items():
                for flavor, gpus in shares.items():
                    busy = self._random.uniform(0.5, 1.1) * (0.6 if day.weekday() > 4 else 1)
                    usage.of(Account(team, f"{team}-user-1", team, flavor, GPU)).ran = round(gpus * busy * 86_400)
            meta = {**key_of(day, names.HOME)._asdict(), "labels": {names.USAGE_LABEL: str(day)}}
            days.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": usage.to_data()})
        return days


def _ours(kind: str, name: str, spec: Raw) -> Raw:
    return {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _queue(team: str) -> Raw:
    flavors = [
        {"name": flavor, "deserved": {GPU: gpus}, "capability": {GPU: gpus + 32}}
        for flavor, gpus in _DESERVED[team].items()
    ]
    budget = {"budget": {"period": "Day", "hours": {GPU: 800}, "whenSpent": "Borrow"}} if team == "robots" else {}
    return _ours("Queue", team, {"flavors": flavors} | budget)


def _reservations() -> list[Raw]:
    def between(start: int, end: int) -> Raw:
        return {
            "start": timestamp(clock.now() + timedelta(minutes=start)),
            "end": timestamp(clock.now() + timedelta(minutes=end)),
        }

    booking = {"nodeSelector": {"example.com/rack": "rack-6"}, "count": 2, "queues": ["robots"]}
    return [
        _ours("NodeReservation", "tutorial", between(0, 180) | booking),
        _ours("NodeReservation", "firmware", between(40, 70) | {"nodeSelector": {"example.com/rack": "rack-1"}}),
    ]
