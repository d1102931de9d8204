"""The chart, through real `helm install`, `upgrade` and `uninstall`, on a control plane of its own."""

import json
import re
import subprocess

import pytest
import yaml

from abreast.sandbox.chart import CHART, helm_program, render
from abreast.sandbox.processes import free_ports
from abreast.sandbox.sandbox import admits_members
from tests.builders import GATE, QUEUE, gang, job_gang, offer, pod, replicated, template
from tests.e2e.api import HOME, Api, eventually
from tests.e2e.cluster import Cluster, is_gated, name_of
from tests.e2e.helm import Release, finished
from tests.manual import ROOT, code_block, code_blocks
from tests.timed import reservation, tainted
from tests.workloads import Example


def test_install_upgrade_and_uninstall(plane, tmp_path):
    kubectl, release, (port, metrics_port) = plane.kubectl, Release(plane, tmp_path), free_ports(2)
    kubectl("create", "namespace", HOME)
    kubectl("label", "namespace", HOME, "pod-security.kubernetes.io/enforce=restricted")
    values = {"webhook": {"url": f"https://127.0.0.1:{port}", "port": port}, "nodeSelector": {"system": "yes"}}
    values["config"] = {"webhook": {"address": "127.0.0.1"}}
    release.apply("install", values)
    release.start_operator()
    plane.start_kubelets(metrics_port)
    plane.start_controllers()
    plane.start_scheduler()
    cluster = Cluster(kubectl)
    cluster.add_nodes(2, gpu=8, labels={"system": "yes"})
    eventually(lambda: admits_members(kubectl))
    eventually(lambda: release.home.get("Deployment", "abreast")["status"].get("readyReplicas") == 2)
    running = cluster.submit(gang("running", 1, gpu=8))
    running.wait_until("Running")

    values |= {"replicas": 3, "adapters": ["volcano"], "adapterCrds": True, "disruptionBudget": {"maxUnavailable": 2}}
    release.apply("upgrade", values)
    eventually(lambda: release.home.get("Deployment", "abreast")["status"].get("updatedReplicas") == 3)
    assert release.home.get("PodDisruptionBudget", "abreast")["spec"]["maxUnavailable"] == 2
    assert cluster.get("CustomResourceDefinition", "podgroups.scheduling.volcano.sh")
    assert admits_members(kubectl), "the upgrade kept the certificate and the trust in it"

    suspended = cluster.submit(job_gang("suspended", 1))
    suspended.wait_until("Running")
    suspended.edit(suspend=True)
    suspended.wait_until("Pending", "suspended")
    queued = Example(cluster, "job", "queued", seconds=600)
    queued.body["metadata"]["labels"][QUEUE] = "missing"
    # Once Abreast is gone, it would race the next gang for the free GPUs.
    del queued.spec["template"]["spec"]["containers"][0]["resources"]
    queued.submit().gang.wait_until("Waiting", "missing")
    Example(cluster, "job", "held").stating("suspend: true").submit().gang.wait_until("Waiting")
    waiting = cluster.submit(gang("waiting", 2, gpu=8))
    eventually(
        lambda: all("abreast.dev/held" in each["metadata"].get("annotations", {}) for each in cluster.list("Node"))
    )
    cluster.create(replicated("Deployment", "gated", 0, template("gated", schedulingGates=[{"name": GATE}])))
    cluster.create(pod("direct", "nobody", schedulerName="abreast"))
    cluster.own(offer("n1", "4"))
    eventually(lambda: "abreast.dev/reclaimed-millicpu" in cluster.get("Node", "n1")["status"]["allocatable"])
    cluster.add_nodes(1, labels={"rack": "spare"})
    cluster.own(reservation("repair", 0, 3600, nodeSelector={"rack": "spare"}))
    eventually(lambda: tainted(cluster))

    spec = release.operator_pods[0]["spec"] | {"nodeSelector": {"no": "where"}, "nodeName": None}
    meta = {"name": "evicted", "labels": {"app.kubernetes.io/name": "abreast"}}
    release.home.create({"kind": "Pod", "metadata": meta, "spec": spec})
    release.home.patch("Pod", "evicted/status", {"status": {"phase": "Failed"}})

    helm = release.helm("uninstall")
    (hook,) = eventually(lambda: release.home.list("Pod", labelSelector="job-name=abreast-uninstall"))
    removal = subprocess.Popen(release.command_of(hook["spec"]), stdout=subprocess.PIPE, text=True)
    eventually(lambda: list(map(name_of, release.operator_pods)) == ["evicted"])
    plane.processes.stop("operator", gently=True)
    said = removal.communicate()[0]
    assert removal.returncode == 0, said
    release.home.patch("Pod", f"{name_of(hook)}/status", {"status": {"phase": "Succeeded"}})
    assert finished(helm) == 0

    promised, _, left = said.partition("These still name Abreast:")
    for words in (
        "resume 2 Jobs",
        "leave 1 Job suspended",
        "the gate and the hold of 2 pods",
        "reclaimed resources of 1 node",
        "delete the MutatingWebhook",
        "let autoscalers remove 2 nodes",
    ):
        assert words in promised
    assert [line.split(":")[0].strip() for line in left.strip().splitlines()] == [
        f"Deployment {cluster.namespace}/gated",
        f"Pod {cluster.namespace}/direct",
    ]
    eventually(lambda: len(waiting.nodes) == len(suspended.nodes) == len(running.nodes) == 1)
    eventually(lambda: [each["status"]["phase"] for each in queued.pods] == ["Running"] * 2)
    assert (waiting.gated, waiting.holds) == (0, [])
    assert "abreast.dev/reclaimed-millicpu" not in cluster.get("Node", "n1")["status"]["allocatable"]
    assert not any(each["metadata"].get("annotations") for each in cluster.list("Node"))
    assert not tainted(cluster)
    assert len(cluster.list("PodGroup")) == 5
    assert [cluster.get("Job", name)["spec"]["suspend"] for name in ("queued", "held")] == [False, True]
    assert "abreast" not in kubectl(
        "get", "clusterroles,validatingadmissionpolicies,mutatingwebhookconfigurations", "-o", "name"
    )
    assert not is_gated(cluster.create(pod("later", "later")))

    without_the_webhook = release.helm("install", values={"gate": "policy", "replicas": 0})
    if plane.minor_version < 34:
        assert "which this cluster does not serve" in without_the_webhook.communicate()[0]
        return
    assert finished(without_the_webhook) == 0
    members_are_gated_with_no_operator(cluster)


def test_the_manuals_commands_install_and_upgrade_and_the_crds_then_go_to_another_namespace(plane):
    def helm(*arguments):
        command = [helm_program(), *arguments, f"--kubeconfig={plane.kubectl.kubeconfig}"]
        return subprocess.run(command, cwd=ROOT, check=False).returncode

    def image_after_the_command_in(page):
        """It runs without --wait, since no pod starts here."""
        blocks = "".join(code_blocks(ROOT / "docs" / page, "sh")).replace("\\\n", "")
        words = re.search("^helm (.*)", blocks, re.MULTILINE)[1].replace("REGISTRY", "example.com").split()
        assert helm(*(each for each in words if each != "--wait")) == 0
        deployment = Api(plane.kubectl.kubeconfig, HOME).get("Deployment", "abreast")
        return deployment["spec"]["template"]["spec"]["containers"][0]["image"]

    assert image_after_the_command_in("install.md").startswith("example.com/abreast:")
    assert image_after_the_command_in("upgrading.md") == "example.com/abreast:TAG"
    assert helm("uninstall", "abreast", f"--namespace={HOME}", "--no-hooks") == 0

    elsewhere = ("install", "abreast", CHART, "--create-namespace", "--namespace=second")
    assert helm(*elsewhere) != 0
    assert helm(*elsewhere, "--take-ownership") == 0


def members_are_gated_with_no_operator(cluster):
    member = pod("a", "a", schedulingGates=[{"name": "example.com/other"}])
    gates = eventually(
        lambda: (found := cluster.admits(member)) and is_gated(found) and found["spec"]["schedulingGates"]
    )
    assert len(gates) == 2
    assert "schedulingGates" not in cluster.admits(pod("plain"))["spec"]
    assert "schedulingGates" not in cluster.admits(pod("unbound", "a", schedulerName="abreast"))["spec"]
    rerouted = cluster.admits(
        pod("dra", schedulerName="abreast", resourceClaims=[{"name": "a", "resourceClaimName": "a"}])
    )
    assert (rerouted["spec"]["schedulerName"], is_gated(rerouted), rerouted["metadata"]["labels"]) == (
        "default-scheduler",
        True,
        {QUEUE: ""},
    )

    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": {QUEUE: "team"}}})
    queued = eventually(lambda: (found := cluster.admits(pod("plain"))) and is_gated(found) and found)
    assert queued["metadata"]["labels"] == {QUEUE: ""}
    eventually(lambda: not cluster.admits(pod("sly", nodeName="n1")))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replica": 2}, "replica"),
        ({"config": {"scheduling": {"drainn": False}}}, "drainn"),
        ({"image": {"repository": "example.com:5000/abreast:0.1.0"}}, "image/repository"),
        ({"webhook": {"port": 8080}}, "webhook/port"),
        ({"adapters": ["yunikorn"]}, "adapters/0"),
        ({"gate": "policy", "adapters": ["kueue"]}, "adapters need gate: webhook"),
    ],
)
def test_wrong_values_are_refused_by_name(values, cause):
    with pytest.raises(ValueError, match=cause):
        render(values)


@pytest.mark.parametrize(
    ("values", "warnings"),
    [
        ({"config": {"webhook": {"port": 10250}}}, []),
        ({"config": {"webhook": {"port": 9443}}}, ["config.webhook.port is ignored"]),
        ({"config": {"adapters": ["kueue"]}}, ["set adapters, not config.adapters"]),
        ({"gate": "none", "adapters": ["kueue"]}, ["with gate: none, pods written for kueue wait"]),
    ],
)
def test_values_that_do_not_do_what_they_seem_to_get_a_warning(values, warnings):
    command = [helm_program(), "install", "abreast", CHART, "--dry-run=client", "--kubeconfig=/dev/null", "--values=-"]
    said = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=True).stdout
    found = re.findall("^WARNING: (.*)", said, re.MULTILINE)
    assert [text[: len(start)] for text, start in zip(found, warnings, strict=True)] == warnings


def test_cert_manager_and_the_service_monitor_point_at_what_the_chart_makes():
    values = yaml.safe_load(code_block("monitoring", "yaml")) | {"webhook": {"certificates": "cert-manager"}}
    objects = {(each["kind"], name_of(each)): each for each in yaml.load_all(render(values), yaml.CSafeLoader) if each}
    config = yaml.safe_load(objects["ConfigMap", "abreast-config"]["data"]["config.yaml"])["webhook"]
    certificate, service = objects["Certificate", "abreast-webhook"]["spec"], objects["Service", "abreast"]
    monitor = objects["ServiceMonitor", "abreast"]["spec"]

    assert (config["issuer"], config["hosts"], certificate["secretName"]) == (
        "External",
        certificate["dnsNames"],
        "abreast-webhook",
    )
    assert ("Issuer", certificate["issuerRef"]["name"]) in objects
    assert ("Secret", "abreast-webhook") not in objects
    annotations = objects["MutatingWebhookConfiguration", "abreast"]["metadata"]["annotations"]
    assert annotations["cert-manager.io/inject-ca-from"] == f"{HOME}/abreast-webhook"
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]
    assert objects["PrometheusRule", "abreast"]["spec"]["groups"]
