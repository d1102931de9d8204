"""Notes where the control loop exceeds a limit, evicts in vain or spins, under a parent queue `p`."""

import asyncio
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

from abreast import clock
from abreast.control.scheduler import cycle
from abreast.control.scheduler.gangs import GangCache
from abreast.gang.reservation import SPARE
from tests.builders import GPU, GROUP

GPUS_A_NODE = 4
_A_MOMENT = 1  # seconds
_MOST_WRITES_A_SECOND = 250
_MOST_PLANS_A_SECOND = 500


@contextmanager
def at_most_events(cluster, resource, most):
    """Stops an operator that spins, since virtual time would stand still."""
    events = []

    def note(event):
        events.append(event)
        if len(events) > most:
            cluster.operator.task.cancel()

    cluster.api.watchers[resource].append(note)
    yield
    cluster.api.watchers[resource].remove(note)
    assert len(events) <= most


class Watcher:
    """Checks each binding and each status write as the API server takes it."""

    def __init__(self, cluster, monkeypatch, capability, user):
        self._cluster, self._limits, self._writes = cluster, {"p": capability, "ann": user, "bob": user}, Counter()
        self.users, self.faults, self._evicting, self._plans = {}, [], set(), Counter()
        self._shown_over, self.failures = None, []  # those are wrong whatever happens to the queues
        cluster.api.watchers["pods"].append(self._on_pod)
        cluster.api.watchers["podgroups.abreast.dev"].append(self._on_gang)
        cluster.api.watchers["queues.abreast.dev"].append(self._on_queue)
        # A turn takes time, as on a real clock, so that the writes that are under way can end a loop of plans.
        monkeypatch.setattr(cycle, "asyncio", SimpleNamespace(sleep=lambda delay: asyncio.sleep(max(delay, 0.001))))
        plan = GangCache.plan
        monkeypatch.setattr(GangCache, "plan", lambda *args, **options: self._on_plan() or plan(*args, **options))

    def _on_pod(self, event):
        used, on_node = Counter(), Counter()
        for pod in self._cluster.api.objects["pods"].values() if event["object"]["spec"].get("nodeName") else ():
            name = pod["metadata"].get("labels", {}).get(GROUP)
            if name in self.users and pod["spec"].get("nodeName") and pod["status"]["phase"] in ("Pending", "Running"):
                gpus = int(pod["spec"]["containers"][0]["resources"]["limits"][GPU])
                used.update({"p": gpus, self.users[name]: gpus})
                on_node[pod["spec"]["nodeName"]] += gpus
        self.failures += [f"members use {n} on {node}" for node, n in on_node.items() if n > GPUS_A_NODE]
        self.faults += [f"{who} uses {n}" for who, n in used.items() if n > (self._limits[who] or n)]

    def _on_plan(self):
        self._plans[second := int(clock.monotonic())] += 1
        if self._plans[second] == _MOST_PLANS_A_SECOND:
            self.failures.append("its plans do not come to rest")
            self._cluster.operator.task.cancel()

    def excuse(self, name):
        """A gang that loses a member may lose its room too."""
        self._evicting.discard(name)

    def _on_queue(self, event):
        """A reservation that is about to be withdrawn may show for a moment, and a spare beside a terminating pod."""
        if event["object"]["metadata"]["name"] != "p":
            return
        shown, now = int(event["object"].get("status", {}).get("allocated", {}).get(GPU, 0)), clock.monotonic()
        if self._shown_over is not None and now - self._shown_over > _A_MOMENT:
            self.faults.append(f"a queue's status was over its capability from {self._shown_over} to {now}")
        is_over = shown > self._limits["p"] + self._spare_beside_terminating()
        self._shown_over = (self._shown_over or now) if is_over else None

    def _spare_beside_terminating(self):
        objects = self._cluster.api.objects
        if not any("deletionTimestamp" in pod["metadata"] for pod in objects["pods"].values()):
            return 0
        statuses = (each.get("status", {}) for each in objects["podgroups.abreast.dev"].values())
        rooms = (room for status in statuses for room in status.get("reservation") or ())
        return sum(int(room["requests"][GPU]) for room in rooms if room.get("role") == SPARE)

    def check_end(self):
        assert (self.faults, self.failures, self._shown_over) == ([], [], None)

    def _on_gang(self, event):
        name, status = event["object"]["metadata"]["name"], event["object"].get("status", {})
        if name in self._evicting and not status.get("reservation"):
            self.faults.append(f"{name} lost the room for which it evicted: {status.get('message')}")
        if status.get("phase") == "Running" or not status.get("reservation"):
            self._evicting.discard(name)
        elif status.get("preemption", {}).get("victims"):
            self._evicting.add(name)
        self._writes[second := int(clock.monotonic())] += 1
        if self._writes[second] == _MOST_WRITES_A_SECOND:
            self.failures.append(f"it does not come to rest: {event['object'].get('status', {}).get('message')}")
            self._cluster.operator.task.cancel()  # virtual time would stand still
