"""The rules of GKE, AKS and OpenShift, each stood in for on a real API server."""

import json
import subprocess
import sys

import pytest
import yaml

from abreast.api.objects import Key
from abreast.gang import helpers
from abreast.sandbox.control_plane import ControlPlane
from abreast.sandbox.processes import Processes
from tests.builders import GPU, GROUP, gang, job_gang, pod, pod_group
from tests.e2e.api import HOME, Api, eventually
from tests.e2e.cluster import name_of
from tests.e2e.helm import Release

MODEL = {"cloud.google.com/gke-accelerator": "nvidia-l4"}
AUTOPILOT_KEYS = ["kubernetes.io/os", "kubernetes.io/arch", "topology.kubernetes.io/zone", *MODEL]
AUTOPILOT = {
    "only listed label keys": f"""
        object.spec.?nodeSelector.orValue({{}}).all(key, key in {AUTOPILOT_KEYS}) &&
        object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms
        .orValue([]).all(term, term.?matchExpressions.orValue([]).all(each, each.key in {AUTOPILOT_KEYS}))""",
    "a GPU needs its model": f"""
        !object.spec.containers[0].resources.?limits[?"{GPU}"].hasValue() ||
        object.spec.?nodeSelector[?"{next(iter(MODEL))}"].hasValue()""",
}


def doctor(kubeconfig, *flags):
    command = [sys.executable, "-m", "abreast", "doctor", "-o", "json", f"--kubeconfig={kubeconfig}", *flags]
    return {each["check"]: each for each in json.loads(subprocess.run(command, capture_output=True).stdout)["checks"]}


@pytest.fixture
def gke(binaries):
    """It admits the system's priority classes only where a quota covers them."""
    critical = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical"]}
    version = {"apiVersion": "apiserver.config.k8s.io/v1"}
    quota = {
        "kind": "ResourceQuotaConfiguration",
        "limitedResources": [{"resource": "pods", "matchScopes": [critical]}],
    }
    plugins = [{"name": "ResourceQuota", "configuration": version | quota}]
    processes = Processes()
    (file := processes.folder / "admission.yaml").write_text(
        yaml.safe_dump(version | {"kind": "AdmissionConfiguration", "plugins": plugins})
    )
    try:
        plane = ControlPlane(processes, binaries)
        plane.start_api_server(f"--admission-control-config-file={file}")
        plane.start_controllers()
        yield plane
    finally:
        processes.close()


def test_gke_admits_the_operators_pods_and_aks_leaves_the_webhook_alone(gke, tmp_path):
    kubectl, release = gke.kubectl, Release(gke, tmp_path)

    def enforce_as_aks():
        webhook = release.home.get("MutatingWebhookConfiguration", "abreast")
        if webhook["metadata"]["annotations"].get("admissions.enforcer/disabled") != "true":
            exempt = {"key": "control-plane", "operator": "DoesNotExist"}
            patch = [{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": exempt}]
            release.home.patch("MutatingWebhookConfiguration", "abreast", patch, fieldManager="admissionsenforcer")

    kubectl("create", "namespace", HOME)
    release.apply("install", {})
    eventually(lambda: len(release.operator_pods) == 2)
    enforce_as_aks()
    release.apply("upgrade", {"config": {"webhook": {"address": "::"}}})
    eventually(lambda: len(release.operator_pods) == 3)  # the surge

    kubectl("annotate", "mutatingwebhookconfiguration", "abreast", "admissions.enforcer/disabled-")
    enforce_as_aks()
    kubectl("delete", "resourcequota", "--all", "-n", HOME)
    kubectl("delete", "priorityclass", "abreast-canary")
    eventually(lambda: not release.home.admits(pod("probe", priorityClassName="system-cluster-critical")))
    release.home.delete("Pod")
    kubectl("wait", "--for=condition=ReplicaFailure", "deployment/abreast", "-n", HOME)
    kubectl("create", "namespace", "openshift-kube-scheduler")
    Api(kubectl.kubeconfig, "openshift-kube-scheduler").create(
        {"kind": "Lease", "metadata": {"name": "kube-scheduler"}}
    )

    found = doctor(kubectl.kubeconfig)
    assert "insufficient quota to match these scopes" in found["pods"]["detail"]
    assert "AKS has rewritten" in found["upgrades"]["detail"]
    assert "the Service uses IPv4, but the webhook listens only on ::" in found["network"]["detail"]
    assert "no PriorityClass abreast-canary" in found["canary"]["detail"]
    assert found["scheduler"]["remedy"] == "set scheduling.schedulerLease.namespace to openshift-kube-scheduler"


def restrict_our_pods(cluster, rules):
    name = cluster.namespace
    creations = [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}]
    match = {"resourceRules": creations, "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": HOME}}}
    validations = [{"message": message, "expression": rule} for message, rule in rules.items()]
    policy = {"matchConstraints": match, "validations": validations}
    binding = {"policyName": name, "validationActions": ["Deny"]}
    cluster.own({"kind": "ValidatingAdmissionPolicy", "metadata": {"name": name}, "spec": policy})
    cluster.own({"kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": name}, "spec": binding})


@pytest.fixture
def autopilot(cluster):
    """A LimitRange stands in for the raising of small requests. It adds one where a pod states none."""
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"ephemeral-storage": "1Gi"}}]}
    home, odd = Api(cluster.admin_kubectl.kubeconfig, HOME), pod("probe", nodeSelector={"ours": "yes"})
    odd["spec"]["securityContext"] = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    odd["spec"]["containers"][0]["securityContext"] = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }
    home.create({"kind": "LimitRange", "metadata": {"name": "autopilot"}, "spec": defaults})
    eventually(lambda: home.admits(odd)["spec"]["containers"][0]["resources"].get("requests"))
    restrict_our_pods(cluster, AUTOPILOT)
    eventually(lambda: not home.admits(odd))
    yield
    home.delete("LimitRange", "autopilot")


def test_under_autopilots_rules_the_canary_is_admitted_and_placeholders_hold(cluster, autopilot):
    nodes = cluster.add_nodes(2, gpu=1, labels=MODEL, **{"ephemeral-storage": "100Gi"})
    expected = [{"count": 1, "requests": {GPU: 1}}]
    a = cluster.submit([pod_group("a", 1, expected=expected), pod("driver", "a", gpu=1, nodeSelector=MODEL)])

    assert "fail" not in a.wait_until("Running", "1 more is expected")["message"]
    assert sorted(a.nodes + a.placeholders) == nodes
    (placeholder,) = cluster.list("Pod", namespace=HOME, labelSelector="abreast.dev/helper=placeholder")
    assert "ephemeral-storage" in placeholder["spec"]["containers"][0]["resources"]["requests"]
    assert doctor(cluster.admin_kubectl.kubeconfig)["canary"]["result"] == "ok"


def test_the_doctor_names_a_wrong_namespace_and_goes_on_past_a_wrong_configuration(cluster):
    kubeconfig = cluster.admin_kubectl.kubeconfig
    assert doctor(kubeconfig, "--operator-namespace=nowhere")["namespace"]["detail"] == "nowhere does not exist"

    cluster.create({"kind": "ConfigMap", "metadata": {"name": "abreast-config"}, "data": {"config.yaml": "tracin: 1"}})
    found = doctor(kubeconfig, f"--operator-namespace={cluster.namespace}")
    assert ("tracin" in found["configuration"]["detail"], found["CRDs"]["result"]) == (True, "ok")


def test_the_doctor_names_a_policy_that_refuses_the_canary(cluster):
    restrict_our_pods(cluster, {"only signed images": "object.metadata.name != 'abreast-doctor'"})
    eventually(lambda: "only signed images" in doctor(cluster.admin_kubectl.kubeconfig)["canary"]["detail"])


def test_on_openshift_a_podgroup_that_abreast_made_gets_further_owners(cluster):
    """The sandbox's API server always checks the rights on owner references, as OpenShift's does."""
    cluster.add_nodes(1)
    for name in ("first", "second"):
        cluster.create(pod(name, "a", annotations={"abreast.dev/min-member": "1"}))
        eventually(lambda: cluster.node_of(name))  # noqa: B023

    eventually(lambda: len(cluster.get("PodGroup", "a")["metadata"]["ownerReferences"]) == 2)


def test_a_restart_is_seen_through_a_scheduler_lease_that_is_elsewhere(replicas, cluster):
    cluster.create({"kind": "Lease", "metadata": {"name": "kube-scheduler"}, "spec": {"holderIdentity": "first"}})
    operator = replicas({"scheduling": {"schedulerLease": {"namespace": cluster.namespace}}})
    cluster.add_nodes(1)
    cluster.submit(gang("a", 1)).wait_until("Running")

    cluster.patch("Lease", "kube-scheduler", {"spec": {"holderIdentity": "second"}})
    eventually(lambda: "kube-scheduler has restarted" in operator.log)


def test_kube_scheduler_refuses_a_canary_without_looking_at_the_nodes(cluster):
    cluster.add_nodes(1)
    cluster.create({"apiVersion": "v1", "kind": "Pod"} | helpers.canary(Key(cluster.namespace, "canary"), "pause"))
    assert "pod affinity terms conflict" in eventually(lambda: cluster.refusal_of("canary"))


def test_the_canary_goes_ahead_of_every_users_pod_and_preempts_none(cluster, scheduler):
    cluster.add_nodes(1)
    with scheduler.frozen():
        cluster.submit(gang("a", 1))
        canary = eventually(lambda: cluster.list("Pod", namespace=HOME, labelSelector="abreast.dev/helper=canary"))[0]
    assert (canary["spec"]["priority"], canary["spec"]["preemptionPolicy"]) == (10**9, "Never")
    assert not cluster.admits(pod("sly", priorityClassName="abreast-canary"))
    cluster.gang("a").wait_until("Running")


def test_the_doctor_finds_what_would_keep_gangs_from_running_well(cluster, sandbox, tmp_path):
    cluster.add_nodes(1)
    fails = {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}}]}
    a = cluster.submit(job_gang("a", 1, job_spec={"podFailurePolicy": fails}))
    for name in ("one", "two"):
        spec = {"maxUnavailable": 1, "selector": {"matchLabels": {GROUP: "a"}}}
        cluster.create({"kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
    kueues = pod("left", labels={"kueue.x-k8s.io/managed": "true"})
    kueues["metadata"]["finalizers"] = ["kueue.x-k8s.io/managed"]
    cluster.create(kueues)
    cluster.serve("karpenter.sh/v1", "NodePool")
    (config := tmp_path / "config.yaml").write_text(
        "{adapters: [kueue], autoscaling: {protectHeldNodes: false},"
        " trustedSubmitters: [pipeline, 'system:kube-controller-manager']}"
    )
    eventually(lambda: a.condition("Ready").get("status") == "True")

    found = doctor(sandbox.kubectl.kubeconfig, f"--config={config}")
    patch = found["finalizers"]["remedy"].split("'")[1]
    cluster.kubectl("patch", "pod", "left", "-p", patch)
    assert "finalizers" not in cluster.get("Pod", "left")["metadata"]
    assert found["finalizers"]["detail"].endswith(f"{cluster.namespace}/left")
    assert found["Jobs"]["detail"] == f"a stop would fail {cluster.namespace}/a"
    assert found["budgets"]["detail"].startswith(f"{cluster.namespace}/{name_of(a.pods[0])} can't be evicted")
    assert found["submitters"]["detail"] == "the policy abreast-user does not let pipeline state a user"
    assert "an autoscaler may remove" in found["autoscalers"]["detail"]
    assert "the Job a matches a pod that is stopped" in a.wait_for_event("StopWouldFailJob")["message"]
