"""deploy/ and examples/ against the real API server."""

import json
import re
import subprocess

import pytest
import yaml

from abreast.adapters.enabled import ADAPTERS
from abreast.api.config import Config
from abreast.app.config_file import parse_config
from abreast.kube.preflight import Right, needed_rights
from abreast.sandbox.chart import helm_program, render
from abreast.sandbox.manifests import NodePool, node_pools, shipped
from tests.e2e.api import eventually
from tools import dist
from tools.generate import rendered

EXAMPLES = sorted(
    each for each in shipped("examples").rglob("*.yaml") if each.parent.name not in ("workloads", "manual")
)


@pytest.fixture(scope="module")
def deployed(kubectl):
    return list(yaml.safe_load_all(kubectl("kustomize", shipped("deploy"))))


def only(objects, kind):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def test_the_api_server_accepts_all_of_deploy(kubectl, deployed):
    flags = ("--dry-run=server", "--warnings-as-errors")
    assert len(kubectl("apply", "-k", shipped("deploy"), *flags).splitlines()) == len(deployed)


def test_a_releases_manifest_and_chart_name_its_image(kubectl, deployed, tmp_path):
    image = "registry.example.com:5000/lab/abreast:0.1.0"
    dist.write(image, tmp_path)

    applied = kubectl("apply", "-f", tmp_path / "install.yaml", "--dry-run=server")
    assert len(applied.splitlines()) == len(deployed)
    command = [helm_program(), "template", tmp_path / "abreast-0.1.0.tgz", "--kubeconfig=/dev/null"]
    for manifests in ((tmp_path / "install.yaml").read_text(), subprocess.check_output(command, text=True)):
        assert set(re.findall(r'image: "(.*)"', manifests)) == {image}
    with pytest.raises(SystemExit, match=r"must have the tag 0\.1\.0"):
        dist.write("abreast:0.2.0", tmp_path)


def test_the_operators_pod_is_admitted_under_the_restricted_level(kubectl, deployed):
    template = only(deployed, "Deployment")["spec"]["template"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "abreast-system"}}
    create = ("create", "--dry-run=server", "-f", "-")
    assert kubectl.succeeds(*create, stdin=json.dumps(pod | {"spec": template["spec"]}))
    assert not kubectl.succeeds(*create, stdin=json.dumps(pod | {"spec": template["spec"] | {"hostPID": True}}))


def test_the_webhook_the_service_the_pod_and_the_certificate_agree(deployed):
    config = Config.model_validate(yaml.safe_load(only(deployed, "ConfigMap")["data"]["config.yaml"])).webhook
    template, service = only(deployed, "Deployment")["spec"]["template"], only(deployed, "Service")
    ports = {port["name"]: port["containerPort"] for port in template["spec"]["containers"][0]["ports"]}

    assert service["spec"]["selector"] == template["metadata"]["labels"]
    assert {port["port"]: ports[port["targetPort"]] for port in service["spec"]["ports"]}[443] == config.port
    for webhook in only(deployed, "MutatingWebhookConfiguration")["webhooks"]:
        target = webhook["clientConfig"]["service"]
        assert (target["name"], target["namespace"]) == (
            service["metadata"]["name"],
            service["metadata"]["namespace"],
        )
        assert f"{target['name']}.{target['namespace']}.svc" in config.hosts


def test_deploy_has_not_drifted_from_the_chart():
    assert {path: path.read_text() for path in rendered()} == rendered(), "run make generate"


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"gate": "none", "config": {"autoscaling": {"provisioningRequests": False}}},
        {"webhook": {"certificates": "cert-manager"}},
        {"config": {"workloads": [{"apiVersion": "example.com/v1", "kind": "Herd", "suspend": "spec.asleep"}]}},
        *({"adapters": [name]} for name in ADAPTERS),
    ],
    ids=str,
)
def test_rbac_grants_what_the_operator_needs_and_no_more(values):
    deployed = list(filter(None, yaml.load_all(render(values), yaml.CSafeLoader)))
    config = parse_config(only(deployed, "ConfigMap")["data"]["config.yaml"].encode(), "the chart's")
    granted = {
        Right(verb, group, resource, role["metadata"].get("namespace", ""), name)
        for role in deployed
        if role["kind"] in ("ClusterRole", "Role") and role["metadata"]["name"] == "abreast"
        for rule in role["rules"]
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
    }
    assert granted == set(needed_rights(config, "abreast-system"))


def test_the_api_servers_trust_in_the_webhook_is_restored(cluster):
    def bundles():
        webhooks = cluster.get("MutatingWebhookConfiguration", "abreast")["webhooks"]
        return [each["clientConfig"].get("caBundle") for each in webhooks]

    before = bundles()
    cluster.patch(
        "MutatingWebhookConfiguration",
        "abreast",
        [{"op": "remove", "path": "/webhooks/1/clientConfig/caBundle"}],
    )
    eventually(lambda: bundles() == before)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_each_example_does_what_it_says(cluster, sandbox, example):
    if example.stem == "devices" and sandbox.control_plane.minor_version < 34:
        pytest.skip("resource.k8s.io/v1 is served from 1.34")
    for each in node_pools(
        [NodePool("H100" * (example.stem == "flavors"), 4, 8)], as_devices=example.stem == "devices"
    ):
        cluster.own(each)
    cluster.kubectl("apply", "-f", example)
    (group,) = eventually(lambda: cluster.list("PodGroup"))

    cluster.gang(group["metadata"]["name"]).wait_until("TimedOut" if example.stem == "timeout" else "Running")
    cluster.kubectl("delete", "-f", example)
    eventually(lambda: not cluster.list("Queue"))  # one that stood for Volcano's goes a moment after it
