"""Gangs that the first release started go on under the present code, even before the CRDs are upgraded."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from abreast.sandbox.manifests import shipped
from tests.builders import GPU, pod, pod_group
from tests.e2e.api import Api, eventually
from tests.e2e.cluster import name_of
from tests.e2e.replicas import metric

RELEASED = Path(__file__).with_name("first_release")


@pytest.fixture
def install_crds(cluster):
    def keeps_new_fields():
        moment = f"{datetime.now(UTC):%FT%TZ}"
        attempt = {"number": 1, "startedAt": moment, "newestMemberAt": moment, "shortfall": "Loss"}
        answer = cluster.patch("PodGroup", "probe/status", {"status": {"attempt": attempt}}, dryRun="All")
        return "shortfall" in answer["status"]["attempt"]

    def install(*, released):
        files = [RELEASED / "crds.yaml"] if released else shipped("crds").glob("*.yaml")
        for crd in (each for file in files for each in yaml.safe_load_all(file.read_text())):
            patch = [{"op": "replace", "path": "/spec/versions", "value": crd["spec"]["versions"]}]
            cluster.patch("CustomResourceDefinition", name_of(crd), patch)
        cluster.create(pod_group("probe", 1))
        eventually(lambda: keeps_new_fields() != released)
        cluster.delete("PodGroup", "probe")

    yield install
    install(released=False)


def restore(cluster):
    """The objects get new UIDs and creation times, so their statuses must too."""
    text = (RELEASED / "stored.yaml").read_text().replace("NAMESPACE", cluster.namespace)
    uids = {}
    for body in yaml.safe_load_all(text):
        old_uid, status = body["metadata"].pop("uid"), json.dumps(body.pop("status", None))
        created = cluster.own(body) if body["kind"] == "Queue" else Api.create(cluster, body, fieldManager="abreast")
        uids |= {old_uid[:length]: created["metadata"]["uid"][:length] for length in (36, 8)}
        for old, new in uids.items():
            status = status.replace(old, new)
        status = json.loads(re.sub(r"\d{4}-[\d-]+T[\d:.]+Z", f"{datetime.now(UTC):%FT%TZ}", status))
        if status:
            if "nodeName" in body["spec"]:  # from 1.35 the API server clears it at the binding, and refuses it after
                status.pop("nominatedNodeName", None)
            where = {"namespace": body["metadata"].get("namespace")}
            cluster.patch(body["kind"], f"{name_of(body)}/status", {"status": status}, **where)


@pytest.mark.parametrize("crds", ["released", "present"])
def test_its_gangs_go_on_from_their_statuses(replicas, cluster, install_crds, crds):
    install_crds(released=True)
    cluster.add_nodes(5, gpu=8)
    restore(cluster)
    install_crds(released=crds == "released")
    gangs = {name_of(each): cluster.gang(name_of(each)) for each in cluster.list("PodGroup")}
    attempts = {name: each.status["attempt"]["startedAt"] for name, each in gangs.items()}
    running = {each["metadata"]["uid"] for each in gangs["running"].pods}
    operator = replicas().ready()

    gangs["reserved"].wait_for_nodes("n5")
    cluster.create(pod("degraded-1", "degraded", gpu=8))
    gangs["degraded"].wait_for_nodes("n3", "n4")
    eventually(lambda: cluster.get("Queue", "team")["status"]["allocated"][GPU] == "40")
    assert {each["metadata"]["uid"] for each in gangs["running"].pods} == running
    phases = [gangs[name].status["phase"] for name in ("running", "waiting", "done", "late")]
    assert phases == ["Running", "Waiting", "Succeeded", "TimedOut"]

    # While this pod lingers its loss is noted, in a field that the released CRD drops.
    cluster.patch("Pod", "degraded-0", {"metadata": {"finalizers": ["example.com/linger"]}})
    try:
        cluster.evict("degraded-0")
        gangs["degraded"].wait_until("Running", "1 of 2 members are bound")
        cluster.create(pod("degraded-2", "degraded", gpu=8))
        gangs["degraded"].wait_for_nodes("n3", "n4")
    finally:
        cluster.patch("Pod", "degraded-0", {"metadata": {"finalizers": None}})
    assert metric(operator.page("metrics"), 'abreast_api_writes_total{resource="podgroups/status"}') < 40

    gangs["running"].finish()
    gangs["waiting"].wait_for_nodes("n1", "n2")
    gangs["suspended"].edit(suspend=False)
    eventually(lambda: not cluster.get("Job", "suspended")["spec"]["suspend"])
    assert {name: each.status["attempt"]["startedAt"] for name, each in gangs.items()} == attempts
