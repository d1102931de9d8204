"""Mistakes get an answer that names the cause, and harm nobody else."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from abreast.sandbox.kubectl import KubectlError
from tests.builders import GATE, GROUP, gang, offer, pod, pod_group
from tests.e2e.api import ApiError, eventually


@pytest.mark.any_cluster
@pytest.mark.parametrize(
    ("body", "field"),
    [
        (pod_group("a", 0), "spec.minMember"),
        (pod_group("a", "four"), "spec.minMember"),
        (pod_group("a", 20_001), "spec.minMember"),
        (pod_group("a", 1) | {"spec": {}}, "spec.minMember"),
        ({"kind": "PodGroup", "metadata": {"name": "a"}}, "spec"),
        (pod_group("a", 1, minMembers=2), "spec.minMembers"),
        (pod_group("a", 1, minRoleMember={"ps": -1}), "spec.minRoleMember.ps"),
        (pod_group("a", 1, timeoutPolicy="retry"), "spec.timeoutPolicy"),
        (pod_group("a", 1, scheduleTimeoutSeconds=-5), "spec.scheduleTimeoutSeconds"),
        (pod_group("a", 1, scheduleTimeoutSeconds=10**15), "spec.scheduleTimeoutSeconds"),
        (pod_group("a" * 64, 1), "metadata.name"),
        (offer("n1", "4 cores"), "spec.reclaimed.cpu"),
        (offer("n1", -1), "spec.reclaimed.cpu"),
        (offer("n1", "1", "-1Gi"), "spec.reclaimed.memory"),
        (offer("n1", "1", "4GB"), "spec.reclaimed.memory"),
    ],
)
def test_kubectl_apply_refuses_a_wrong_spec_by_the_fields_name(kubectl, body, field):
    with pytest.raises(KubectlError, match=re.escape(field)):
        kubectl(
            "apply",
            "--dry-run=server",
            "-f",
            "-",
            stdin=json.dumps({"apiVersion": "abreast.dev/v1alpha1"} | body),
        )


@pytest.mark.any_cluster
def test_kubectl_explain_describes_the_fields(kubectl):
    assert "How many pods must fit" in kubectl(
        "explain", "podgroups.spec.minMember", "--api-version=abreast.dev/v1alpha1"
    )
    assert "idle capacity" in kubectl("explain", "qnr.spec.reclaimed")


@pytest.mark.any_cluster
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (pod("a", "My_Job"), "must be the name of a PodGroup"),
        (
            pod("a", "a", annotations={"abreast.dev/min-member": "four"}),
            "whole number from 1 to 20000, not 'four'",
        ),
        (pod("a", labels={"abreast.dev/qos": "cheap"}), "must be 'reclaimed', not 'cheap'"),
    ],
)
def test_the_webhook_refuses_a_pod_that_could_never_start(cluster, body, cause):
    with pytest.raises(ApiError, match=cause):
        cluster.create(body)


def test_a_pod_that_names_no_existing_group_waits_and_says_so(cluster):
    cluster.add_nodes(1)
    cluster.create(pod("early", "late"))
    cluster.create(pod("lost", schedulingGates=[{"name": GATE}]))

    assert (
        "the PodGroup late, which does not exist"
        in cluster.wait_for_event("Pod", "early", "PodGroupMissing")["message"]
    )
    assert f"no label {GROUP}" in cluster.wait_for_event("Pod", "lost", "InvalidMember")["message"]
    cluster.submit([pod_group("late", 1)]).wait_until("Running")


def test_a_member_that_came_ungated_gets_a_warning(cluster):
    cluster.add_nodes(1)
    a = cluster.submit([pod_group("a", 2), pod("gated", "a"), pod("loose")])
    cluster.patch("Pod", "loose", {"metadata": {"labels": {GROUP: "a"}}})

    assert cluster.wait_for_event("Pod", "loose", "NotGated")["type"] == "Warning"
    a.wait_until("Running")
    a.wait_for_event("Running")
    assert cluster.events("Pod", "gated") == {}


def test_one_malformed_object_does_not_stop_the_others(cluster):
    """It was stored under a looser schema, as after a downgrade."""
    cluster.add_nodes(1)
    name, field = (
        "podgroups.abreast.dev",
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/minMember",
    )

    def stored():
        try:
            return cluster.create(pod_group("broken", -3))
        except ApiError:
            return None

    cluster.patch("CustomResourceDefinition", name, [{"op": "remove", "path": f"{field}/minimum"}])
    try:
        eventually(stored)
    finally:
        cluster.patch("CustomResourceDefinition", name, [{"op": "add", "path": f"{field}/minimum", "value": 1}])
    cluster.create(pod("broken-0", "broken"))
    huge = cluster.submit(gang("huge", 1, cpu="9e18", limits={"memory": "8Ei"}))

    cluster.submit(gang("fine", 1)).wait_until("Running")
    huge.wait_until("Waiting", "0 of 1 members fit")
    assert "spec.minMember" in cluster.wait_for_event("PodGroup", "broken", "InvalidPodGroup")["message"]
    assert "spec.minMember" in cluster.wait_for_event("Pod", "broken-0", "InvalidPodGroup")["message"]
    cluster.gang("broken").edit(minMember=1)
    cluster.gang("broken").wait_until("Running")


def only_line_of_run(*flags):
    done = subprocess.run([sys.executable, "-m", "abreast", "run", *flags], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    (line,) = (done.stdout + done.stderr).splitlines()
    return line


def test_missing_rights_give_one_line(cluster, sandbox):
    token = cluster.kubectl("create", "token", "default").strip()
    kubeconfig = sandbox.control_plane.write_kubeconfig("nobody", token, cluster.namespace)
    assert only_line_of_run(f"--kubeconfig={kubeconfig}").startswith("Error: missing rights: list pods, watch pods")


def test_a_wrong_token_gives_one_line(sandbox, kubectl):
    kubeconfig = sandbox.control_plane.write_kubeconfig("stranger", "wrong", "default")
    assert "does not accept these credentials" in only_line_of_run(f"--kubeconfig={kubeconfig}")


def test_a_missing_namespace_gives_one_line(kubectl, tmp_path):
    content = yaml.safe_load(kubectl.kubeconfig.read_text())
    content["contexts"][0]["context"]["namespace"] = "nowhere"
    (tmp_path / "config").write_text(yaml.safe_dump(content))
    assert "namespace nowhere does not exist" in only_line_of_run(f"--kubeconfig={tmp_path / 'config'}")


def test_a_port_in_use_gives_one_line(sandbox, kubectl):
    line = only_line_of_run(f"--kubeconfig={kubectl.kubeconfig}", f"--http-port={sandbox.http_port}")
    assert line == f"Error: can't listen on 127.0.0.1:{sandbox.http_port}: Address already in use"
