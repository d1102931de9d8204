"""Builds the patches that Abreast applies to pods and nodes. The client adds UID and resourceVersion preconditions."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from abreast.api import names
from abreast.api.affinity import REQUIRED
from abreast.api.grant import Grant, spell_grant
from abreast.api.node import KEEP_NODE, Node
from abreast.api.node_health import NodeRecord, parse_record, spell_record
from abreast.api.objects import Raw, timestamp
from abreast.api.pod import Member, Pod
from abreast.api.selectors import NodeTerm, Requirement, Selector, requirements_to_raw


def hold(node: str | None) -> Raw:
    """Returns a merge patch for the pod's status that nominates the pod for `node`. `None` clears the nomination."""
    return {"status": {"nominatedNodeName": node}}


def release(pod: Member, node: str, terms: Grant | None = None, bounds: Selector = ()) -> list[Raw]:
    """Returns a JSON patch that pins the pod to `node` through its node affinity, and removes Abreast's gate.

    A pod that can't be pinned to one node is restricted to the nodes that match `bounds` instead.
    """
    notes = {names.GRANT_ANNOTATION: spell_grant(terms.for_member(pod.requests, pod.role))} if terms else {}
    if pod.shape.pinnable:
        patch = _require(pod, "matchFields", (Requirement("metadata.name", "In", (node,)),))
    else:  # its nomination makes kube-scheduler try that node first; the annotation shows that Abreast released it
        patch, notes[names.RESERVED_NODE_ANNOTATION] = _require(pod, "matchExpressions", bounds), node
    if pod.annotated:
        return [*patch, *(annotate(key, value) for key, value in notes.items()), remove_gate(pod)]
    return [*patch, {"op": "add", "path": "/metadata/annotations", "value": notes}, remove_gate(pod)]


def tolerate(pod: Member, tolerations: Sequence[Raw]) -> list[Raw]:
    """Returns a JSON patch that adds the tolerations."""
    if tolerations and not pod.shape.tolerations:
        return [{"op": "add", "path": "/spec/tolerations", "value": list(tolerations)}]
    return [{"op": "add", "path": "/spec/tolerations/-", "value": each} for each in tolerations]


def regrant(grant: Grant) -> Raw:
    """Returns a merge patch that replaces the grant annotation of a running member."""
    return {"metadata": {"annotations": {names.GRANT_ANNOTATION: spell_grant(grant)}}}


def remove_gate(pod: Member) -> Raw:
    return {"op": "remove", "path": f"/spec/schedulingGates/{pod.gates.index(names.GATE)}"}


def touch(pod: Pod) -> Raw:
    """Returns a merge patch whose only purpose is to change the pod's resourceVersion.

    That fails any conditional write still in flight, and makes kube-scheduler read the pod's nomination again.
    """
    return {"metadata": {"annotations": {names.TOUCHED_ANNOTATION: str(pod.version)}}}


def annotate(key: str, value: str) -> Raw:
    return {"op": "add", "path": "/metadata/annotations/" + key.replace("/", "~1"), "value": value}


def _require(pod: Member, part: Literal["matchFields", "matchExpressions"], selector: Selector) -> list[Raw]:
    """Returns JSON patch operations that add `selector` to the terms of the pod's required node affinity."""
    added, patch = requirements_to_raw(selector), list[Raw]()
    if not added:
        return patch
    terms = f"/spec/affinity/nodeAffinity/{REQUIRED}/nodeSelectorTerms"
    for index, term in enumerate(pod.shape.node_terms):
        # The API server allows no new term on a gated pod, and an empty term, which matches nothing, must stay empty.
        if term.fields if part == "matchFields" else term.labels:
            patch += [{"op": "add", "path": f"{terms}/{index}/{part}/-", "value": each} for each in added]
        elif term != NodeTerm():
            patch.append({"op": "add", "path": f"{terms}/{index}/{part}", "value": added})
    if not pod.shape.node_terms:
        path = ["affinity", "nodeAffinity", REQUIRED]
        value: Raw = {"nodeSelectorTerms": [{part: added}]}
        while len(path) > pod.affinity_depth + 1:
            value = {path.pop(): value}
        patch.append({"op": "add", "path": "/spec/" + "/".join(path), "value": value})
    return patch


def mark_disrupted(reason: str, message: str, now: datetime) -> Raw:
    """Returns a strategic merge patch that sets DisruptionTarget, so the workload knows the pod is not at fault."""
    marker = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": reason,
        "message": message,
        "lastTransitionTime": timestamp(now),
    }
    return {"status": {"conditions": [marker]}}


def stop_tracking(pod: Member) -> list[Raw]:
    """Returns a JSON patch that removes the finalizer through which the pod's workload would count a failure."""
    return [{"op": "remove", "path": f"/metadata/finalizers/{pod.job_tracked_at}"}]


def protect_node(node: Node) -> Raw:
    """Returns a merge patch that keeps autoscalers from removing the node.

    It records which annotations Abreast added, so that `unprotect_node` leaves alone any that someone else set.
    """
    ours = [key for key in KEEP_NODE if key not in node.protection]
    return {"metadata": {"annotations": dict.fromkeys(ours, "true") | {names.HELD_ANNOTATION: ",".join(ours)}}}


def unprotect_node(node: Node) -> Raw:
    ours = [key for key in KEEP_NODE if key in node.protection[names.HELD_ANNOTATION].split(",")]
    return {"metadata": {"annotations": dict.fromkeys([*ours, names.HELD_ANNOTATION])}}


def record_health(node: Node, record: NodeRecord) -> Raw:
    """Returns a merge patch with the node's record and its label. A label that someone else has set stays."""
    was, is_now = parse_record(node.record).is_quarantined_for_all, record.is_quarantined_for_all
    labels = {names.QUARANTINED_LABEL: "true" if is_now else None} if was != is_now else {}
    return {"metadata": {"labels": labels, "annotations": {names.HEALTH_ANNOTATION: spell_record(record) or None}}}


def reserve_node(node: Node, reservation: str | None) -> Raw:
    """Returns a merge patch that sets or removes the taint of a NodeReservation."""
    ours = [{"key": names.RESERVED_TAINT, "value": reservation, "effect": "NoSchedule"}] if reservation else []
    return {"spec": {"taints": [*node.other_taints, *ours] or None}}
