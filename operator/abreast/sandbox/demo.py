"""Plays `abreast demo`.

Every table is kubectl's real output, and the demo waits for each state before describing it.
"""

import shlex
from collections import Counter
from collections.abc import Callable

from rich.console import Console

from abreast.api import names
from abreast.api.objects import Raw
from abreast.sandbox.kubelets import PEERS_ANNOTATION
from abreast.sandbox.manifests import GPU, gpu_nodes, shipped
from abreast.sandbox.sandbox import Sandbox

_JOBS = ("alpha", "beta")
_SIZE = 4
_POD_COLUMNS = (
    "custom-columns=NAME:.metadata.name,STATUS:.status.phase,NODE:.spec.nodeName,GATES:.spec.schedulingGates[*].name"
)


class Demo:
    def __init__(self, sandbox: Sandbox, console: Console) -> None:
        self._sandbox, self._kubectl, self._console = sandbox, sandbox.kubectl, console

    def play(self) -> None:
        self._kubectl.apply(gpu_nodes(_SIZE, 8))
        self._say(
            "The cluster has 4 nodes of 8 GPUs. Two training Jobs each need all four nodes at once: a worker "
            "does nothing until its three peers run. Their pods arrive in turns, as on a busy cluster."
        )
        self._deadlock()
        self._take_turns()
        self._time_out()

    def _deadlock(self) -> None:
        self._console.rule("1. The stock scheduler alone", align="left")
        self._submit(as_gangs=False)
        self._wait("the deadlock", lambda: self._running() == {"alpha": 2, "beta": 2})
        self._show("get", "pods", "-o", _POD_COLUMNS)
        self._say("Each Job has half of the GPUs and waits for the other half. Neither will ever finish.")
        self._kubectl("delete", "jobs", "--all")
        self._wait("the pods to go", lambda: not self._pods())

    def _take_turns(self) -> None:
        self._console.rule("2. The same Jobs with Abreast", align="left")
        self._say(f"Each now has a PodGroup with minMember: 4, and its pods have the label {names.GROUP_LABEL}.")
        self._submit(as_gangs=True)
        self._wait("alpha to start", lambda: self._running() == {"alpha": _SIZE})
        self._wait("beta's reason", lambda: "members fit" in self._status("beta").get("message", ""))
        self._show("get", "pods", "-o", _POD_COLUMNS)
        self._show("get", "gangs")
        self._say("alpha runs whole. None of beta's pods has started, and it says why.")
        self._wait(
            "beta to start",
            lambda: [self._status(job).get("phase") for job in _JOBS] == ["Succeeded", "Running"],
        )
        self._show("get", "gangs")

    def _time_out(self) -> None:
        self._console.rule("3. A gang that is too big", align="left")
        self._kubectl("apply", "-f", shipped("examples") / "timeout.yaml")
        self._say("A third Job asks for six nodes, with scheduleTimeoutSeconds: 10.")
        self._wait("the timeout", lambda: self._kubectl.get("events", "--field-selector=reason=TimedOut")["items"])
        self._show("describe", "gang", "too-big")
        self._wait("beta to end", lambda: self._status("beta").get("phase") == "Succeeded")
        self._show("get", "gangs")
        self._say("Both Jobs finished. The third never took a GPU, and none of its pods was deleted.")

    def _submit(self, *, as_gangs: bool) -> None:
        """Create both Jobs, raising their parallelism in two rounds so that their pods are created interleaved."""
        for parallelism in (_SIZE // 2, _SIZE):
            for name in _JOBS:
                self._kubectl.apply([*([_group(name)] if as_gangs else []), _job(name, parallelism, as_gangs)])
                self._wait(f"{name}'s pods", lambda: len(self._pods(name)) == parallelism)  # noqa: B023

    def _pods(self, job: str | None = None) -> list[Raw]:
        pods: list[Raw] = self._kubectl.get("pods", "-l", f"job-name={job}" if job else "job-name")["items"]
        return pods

    def _running(self) -> Counter[str]:
        return Counter(
            pod["metadata"]["labels"]["job-name"] for pod in self._pods() if pod["status"]["phase"] == "Running"
        )

    def _status(self, gang: str) -> Raw:
        status: Raw = self._kubectl.get("gang", gang).get("status", {})
        return status

    def _wait(self, what: str, is_done: Callable[[], object]) -> None:
        with self._console.status(f"Waiting for {what}"):
            self._sandbox.processes.wait_for(what, is_done)

    def _say(self, text: str) -> None:
        self._console.print(f"{text}\n", style="bold")

    def _show(self, *arguments: str) -> None:
        self._console.print(f"$ kubectl {shlex.join(arguments)}", style="cyan", soft_wrap=True)
        self._console.print(self._kubectl(*arguments), soft_wrap=True)


def _group(name: str) -> Raw:
    return {
        "apiVersion": names.API_VERSION,
        "kind": "PodGroup",
        "metadata": {"name": name},
        "spec": {"minMember": _SIZE},
    }


def _job(name: str, parallelism: int, in_gang: bool) -> Raw:
    worker = {
        "name": "worker",
        "image": "busybox:1.37",
        "command": ["sleep", "8"],
        "resources": {"limits": {GPU: "8"}},
    }
    labels = {names.GROUP_LABEL: name} if in_gang else {}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {
            "completionMode": "Indexed",
            "completions": _SIZE,
            "parallelism": parallelism,
            "template": {
                "metadata": {"labels": labels, "annotations": {PEERS_ANNOTATION: str(_SIZE)}},
                "spec": {"restartPolicy": "Never", "containers": [worker]},
            },
        },
    }
