"""The faults of a chaos run. Each lasts for a while, and leaves things as it found them."""

import contextlib
import time

from tests.builders import GROUP
from tests.chaos.workload import insist
from tests.e2e.api import eventually


def _is_write(method, path):
    return method != "GET"


class Faults:
    def __init__(self, cluster, sandbox, replicas, workload, random):
        self._cluster, self._sandbox, self._replicas = cluster, sandbox, replicas
        self._workload, self._random = workload, random

    def deck(self, size):
        """Every kind once, as far as `size` goes, and then mostly the quick ones."""
        quick = [
            *(self.conflicts, self.throttling, self.server_errors, self.lost_answers, self.expired_watches),
            *(self.expired_token, self.bad_node, self.drained_node, self.evicting_taint, self.urgent_pod),
            *(self.deleted_group, self.cleared_holds),
        ]
        slow = [self.stalled_watches, self.scheduler_restart, self.handover]
        slowest = [self.crash, self.api_server_restart, self.pause, self.partition]
        cards = [*quick, *slow, *slowest][:size]
        cards += self._random.choices(quick * 8 + slow * 3 + slowest, k=size - len(cards))
        return self._random.sample(cards, size)

    @property
    def _leader(self):
        return eventually(lambda: next((each for each in self._replicas if each.leads), None), seconds=90)

    def conflicts(self):
        self._leader.link.fail(409, 10, _is_write)

    def throttling(self):
        self._leader.link.fail(429, 20)

    def server_errors(self):
        self._leader.link.fail(self._random.choice([500, 502, 503, 504]), 20)

    def lost_answers(self):
        self._leader.link.fail("lost", 10, _is_write)

    def expired_watches(self):
        link = self._leader.link
        link.page_size = 50
        link.fail(410, 1, lambda method, path: "continue=" in path)
        link.break_watches("expire")

    def stalled_watches(self):
        self._leader.link.break_watches("stall", self._random.choice(["", "pods", "podgroups", "jobs", "nodes"]))
        time.sleep(4)

    def expired_token(self):
        self._leader.renew_token()

    def handover(self):
        leader = self._leader
        leader.terminate()
        leader.start()
        leader.ready()

    def crash(self):
        leader = self._leader
        leader.kill()
        leader.start()
        self._leader.ready()

    def pause(self):
        leader = self._leader
        with leader.paused():
            self._wait_for_another(leader)

    def partition(self):
        leader = self._leader
        leader.link.cut()
        self._wait_for_another(leader)
        leader.link.heal()

    def _wait_for_another(self, leader):
        eventually(lambda: any(each.leads for each in self._replicas if each is not leader), seconds=90)
        time.sleep(2)  # so that it has written something

    def scheduler_restart(self):
        self._sandbox.processes.stop("kube-scheduler")
        time.sleep(self._random.uniform(0, 2))
        self._sandbox.control_plane.start_scheduler(rate_limited=True)

    def api_server_restart(self):
        self._sandbox.processes.stop("kube-apiserver")
        self._sandbox.control_plane.start_api_server()
        self._leader.ready()

    @contextlib.contextmanager
    def _node_with(self, pool, **spec):
        node = self._random.choice(self._workload.nodes[pool])
        insist(self._cluster.patch, "Node", node, {"spec": spec})
        yield node
        time.sleep(1)
        insist(self._cluster.patch, "Node", node, {"spec": dict.fromkeys(spec)})

    def bad_node(self):
        with self._node_with("calm", taints=[{"key": "bad", "effect": "NoSchedule"}]):
            pass

    def evicting_taint(self):
        with self._node_with("rough", taints=[{"key": "bad", "effect": "NoExecute"}]):
            pass

    def drained_node(self):
        with self._node_with("rough", unschedulable=True) as node:
            for pod in self._cluster.list("Pod", fieldSelector=f"spec.nodeName={node},status.phase=Running"):
                insist(self._cluster.evict, pod["metadata"]["name"])

    def urgent_pod(self):
        self._workload.add_plain_pod("rough", urgent=True)

    def cleared_holds(self):
        for pod in self._cluster.list(
            "Pod", labelSelector=GROUP, fieldSelector="status.nominatedNodeName!=,spec.nodeName="
        ):
            if pod["spec"].get("schedulingGates"):
                insist(
                    self._cluster.patch,
                    "Pod",
                    f"{pod['metadata']['name']}/status",
                    {"status": {"nominatedNodeName": None}},
                )

    def deleted_group(self):
        """It comes back without its status, as after `kubectl replace --force`."""
        for group in self._cluster.list("PodGroup"):
            name = group["metadata"]["name"]
            if name in self._workload.open and group.get("status", {}).get("placeInLine") == 1:
                insist(self._cluster.delete, "PodGroup", name)
                time.sleep(0.5)
                insist(self._cluster.create, {"kind": "PodGroup", "metadata": {"name": name}, "spec": group["spec"]})
                return
