"""The patches that Abreast makes to pods and Jobs. The client adds the UID and version guards."""

from datetime import datetime

from abreast.api import names
from abreast.api.affinity import REQUIRED
from abreast.api.objects import Raw, timestamp
from abreast.api.owner import Job
from abreast.api.pod import Member, Pod
from abreast.api.selectors import NodeTerm


def hold(node: str | None) -> Raw:
    """A merge patch for the pod's status. `None` lifts the hold."""
    return {"status": {"nominatedNodeName": node}}


def release(pod: Member, node: str) -> list[Raw]:
    """A JSON patch that sends the pod to its node and removes our gate, and touches nothing else."""
    ungate = remove_gate(pod)
    if pod.shape.pinnable:
        return [*_pin(pod, node), ungate]
    # Its hold makes kube-scheduler try that node first. The note tells it from a pod that came ungated.
    if pod.annotated:
        return [annotate(names.RESERVED_NODE_ANNOTATION, node), ungate]
    return [
        {"op": "add", "path": "/metadata/annotations", "value": {names.RESERVED_NODE_ANNOTATION: node}},
        ungate,
    ]


def remove_gate(pod: Member) -> Raw:
    return {"op": "remove", "path": f"/spec/schedulingGates/{pod.gates.index(names.GATE)}"}


def touch(pod: Pod) -> Raw:
    """A merge patch that fails every write still in flight, and makes kube-scheduler read the pod's hold again."""
    return {"metadata": {"annotations": {names.TOUCHED_ANNOTATION: str(pod.version)}}}


def annotate(key: str, value: str) -> Raw:
    return {"op": "add", "path": "/metadata/annotations/" + key.replace("/", "~1"), "value": value}


def _pin(pod: Member, node: str) -> list[Raw]:
    pin = {"key": "metadata.name", "operator": "In", "values": [node]}
    patch: list[Raw] = []
    terms = f"/spec/affinity/nodeAffinity/{REQUIRED}/nodeSelectorTerms"
    for index, term in enumerate(pod.shape.node_terms):
        # No term can be added to a gated pod, and an empty one, which matches nothing, must stay empty.
        if term.fields:
            patch.append({"op": "add", "path": f"{terms}/{index}/matchFields/-", "value": pin})
        elif term != NodeTerm():
            patch.append({"op": "add", "path": f"{terms}/{index}/matchFields", "value": [pin]})
    if not pod.shape.node_terms:
        path = ["affinity", "nodeAffinity", REQUIRED]
        value: Raw = {"nodeSelectorTerms": [{"matchFields": [pin]}]}
        while len(path) > pod.affinity_depth + 1:
            value = {path.pop(): value}
        patch.append({"op": "add", "path": "/spec/" + "/".join(path), "value": value})
    return patch


def mark_disrupted(message: str, now: datetime) -> Raw:
    """A strategic merge patch for the pod's status, which a Job's podFailurePolicy can match."""
    marker = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "GangRepair",
        "message": message,
        "lastTransitionTime": timestamp(now),
    }
    return {"status": {"conditions": [marker]}}


def stop_tracking(pod: Member) -> list[Raw]:
    """The Job controller counts no failure for a pod without its finalizer. It suspends a Job the same way."""
    return [{"op": "remove", "path": f"/metadata/finalizers/{pod.job_tracked_at}"}]


def suspend_job(job: Job, gang: str | None) -> Raw:
    """A merge patch that suspends a Job for this gang or, with `None`, resumes it.

    The annotation tells it from a Job that its user suspended, also after a crash.
    """
    mark: Raw = {"metadata": {"annotations": {names.SUSPENDED_BY_ANNOTATION: gang}}}
    return mark | {"spec": {"suspend": gang is not None}} if gang or job.suspension_is_ours else mark
