"""Who has submitted what, and what a user who may read only one namespace is told."""

import json

import pytest
import requests
import yaml

from abreast.api.question import unpack
from tests.builders import GPU, QUEUE, job, job_gang, pod, queue, replicated, template
from tests.e2e.api import ApiError, as_list, eventually
from tests.e2e.cluster import Cluster
from tests.e2e.ui import serving_ui
from tests.e2e.users import user_with
from tests.timed import running, slow_to_stop, submit

USER = "abreast.dev/user"


def user_of(thing):
    return thing["metadata"].get("annotations", {}).get(USER)


def claiming(user, body, **labels):
    body["metadata"] |= {"annotations": {USER: user}, "labels": body["metadata"].get("labels", {}) | labels}
    return body


def test_a_gangs_user_is_whoever_created_it_whatever_the_manifest_says(cluster):
    cluster.add_nodes(1)
    tenant, in_template = user_with(cluster, "edit"), template(labels={QUEUE: "default"}, annotations={USER: "bob"})
    tenant.create(claiming("bob", job("queued", 1, template()), **{QUEUE: "default"}))
    tenant.create(job("gated", 1, in_template))
    tenant.create(claiming("bob", pod("bare", labels={QUEUE: "default"})))
    tenant.create(
        claiming("bob", replicated("Deployment", "web", 1, template(labels={"a": "b"})), **{QUEUE: "default"})
    )
    eventually(lambda: [each["status"]["user"] for each in cluster.list("PodGroup")] == ["edit"] * 4)
    eventually(lambda: sorted(user_of(each) or "" for each in cluster.list("Pod")) == ["", "", "", "edit"])

    for value in ("bob", None):
        patch = {"metadata": {"annotations": {USER: value}}}
        assert user_of(tenant.patch("Job", "queued", patch)) == "edit"
        with pytest.raises(ApiError, match="can't name another user or be changed"):
            tenant.patch("Pod", "bare", patch)
    assert user_of(tenant.create(claiming("bob", replicated("ReplicaSet", "sly", 0, template("sly"))))) == "edit"

    spec = {"schedule": "0 0 1 1 *", "jobTemplate": claiming("bob", job("", 1, in_template))}
    del spec["jobTemplate"]["kind"]
    nightly = tenant.create({"kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec})
    assert user_of(nightly["spec"]["jobTemplate"]) == "edit"
    controller = cluster.impersonating("system:serviceaccount:kube-system:cronjob-controller")
    controller.create(claiming("edit", job("run", 1, in_template)))
    eventually(lambda: [each["status"]["user"] for each in cluster.list("PodGroup")] == ["edit"] * 5)


def test_while_the_webhook_is_away_no_user_can_be_forged_and_only_an_administrator_gets_answers(
    cluster, operator, abreast
):
    cluster.add_nodes(1, gpu=8)
    tenant, here = user_with(cluster, "edit"), ("-n", cluster.namespace)
    submit(cluster, "a", 2).wait_until("Waiting", "1 of 2 members fit")
    operator.stop()
    with pytest.raises(ApiError, match="can't name another user"):
        tenant.create(claiming("bob", job("sly", 1, template("sly"))))

    said = abreast("why", "a", *here, warnings=True)
    assert "no operator answers" in said
    assert "add 1 more node like n1" in said
    said = abreast("why", "a", *here, "--as=edit", warnings=True)
    assert "no operator answers" in said
    assert "1 of 2 members fit" in said
    assert cluster.list("Question", namespace="") == []


def test_a_user_of_one_namespace_gets_every_answer_and_no_name_of_another_tenant(cluster, abreast, kubectl):
    cluster.add_nodes(4, gpu=8)
    other, here = Cluster(kubectl), ("-n", cluster.namespace, "--as=view")
    user_with(cluster, "view")
    theirs = user_with(other, "admin")
    cluster.own(queue(other.namespace))
    low, high = (cluster.priority_class(value) for value in (10, 20))

    def other_submits(name, size, **options):
        for body in job_gang(f"secret-{name}", size, gpu=8, **options):
            theirs.create(body)
        return other.gang(f"secret-{name}")

    def ask(*words, **options):
        return abreast(*words, *here, **options) + abreast(*words, *here, "-o", "json", **options)

    try:
        other_submits("old", 2, group={"maxRuntimeSeconds": 3600}, **slow_to_stop(60)).wait_until("Running")
        other_submits("wide", 4, group={"maxRuntimeSeconds": 3600}).wait_until("Waiting", "2 of 4")
        borrower = running(cluster, "borrower")
        borrower.wait_until("Running", "borrowed room that is kept for another tenant's work")
        behind = submit(cluster, "behind", 2)
        behind.wait_until("Waiting", "room is kept for another tenant's work")
        eventually(lambda: behind.status["estimate"])

        said = ask("why", "job/behind")
        for words in ("are kept for another tenant's work", "claim: 1 gang of other tenants", "add 1 more node like"):
            assert words in said
        urgent = job_gang("urgent", 4, gpu=8, priorityClassName=low)
        said += (plan := ask("plan", "-f", "-", stdin=as_list(urgent)))
        assert "evicts: 1 gang of other tenants" in plan
        said += ask("list") + ask("queues") + ask("top") + ask("usage", "--by=queue,user,namespace")
        assert f"{GPU}: 0 of 32 free" in said
        with serving_ui("--kubeconfig", kubectl.kubeconfig, *here) as address:
            for path in ("", "timeline", "queues", "gangs", f"gangs/{cluster.namespace}/behind"):
                said += (page := requests.get(address + path).text)
                seen_from = f"as seen from the namespace {cluster.namespace}"
                assert ("It would start if you" if path.startswith("gangs/") else seen_from) in page
        assert "(others)" in abreast("usage", "--as=view", "-A", *here[:2])
        assert "admin" in abreast("usage", "-n", other.namespace)
        foreign = as_list(
            [
                pod("a", "a") | {"metadata": {"name": "a", "namespace": "default"}},
                urgent[0] | {"metadata": {"name": "b", "namespace": "x"}},
            ]
        )
        assert "no manifest may be for another" in abreast("plan", "-f", "-", *here, stdin=foreign, status=2)

        cluster.submit(urgent).wait_until("Waiting", "1 gang of other tenants to go")
        said += ask("why", "urgent")
        readable = cluster.kubectl("get", "gangs,jobs,pods,events", "-o", "yaml", "--as=view")
        other.delete("Pod", gracePeriodSeconds=0)
        cluster.gang("urgent").wait_until("Running")
        other_submits("top", 4, priorityClassName=high).wait_until("Running")
        cluster.gang("urgent").wait_for_event("Preempted")
        readable += cluster.kubectl("get", "gangs,jobs,pods,events", "-o", "yaml", "--as=view")
    finally:
        other.clean_up()
    assert "preempted for another tenant's work" in str(list(yaml.safe_load_all(readable)))
    assert [name for name in (other.namespace, "secret-") if name in said + readable] == []
    assert '"user": "admin"' not in said


def test_a_question_cannot_reach_into_another_namespace_and_a_flood_is_refused(cluster, kubectl):
    viewer, other = user_with(cluster, "view"), Cluster(kubectl)
    submit(other, "secret").wait_until("Waiting")

    def ask(name, command, arguments):
        spec = {"command": command, "arguments": arguments}
        viewer.create({"kind": "Question", "metadata": {"name": name}, "spec": spec})

    def outcome(name):
        status = viewer.get("Question", name)["status"]
        return status.get("error") or unpack(status["answer"])

    ask("sly", "Why", json.dumps({"subject": "secret", "namespace": other.namespace}))
    ask("odd", "Usage", "[")
    ask("nosy", "Usage", json.dumps({"namespace": other.namespace}))
    assert "you may see only the usage of" in eventually(lambda: outcome("nosy"))
    assert eventually(lambda: outcome("sly")) == f"there is no gang secret in the namespace {cluster.namespace}"
    assert "can't read these arguments" in eventually(lambda: outcome("odd"))
    other.clean_up()

    with pytest.raises(ApiError, match="no finalizers"):
        viewer.create(
            {"kind": "Question", "metadata": {"name": "a", "finalizers": ["a.b/c"]}, "spec": {"command": "Top"}}
        )

    for number in range(80):
        ask(f"q{number}", "Queues", "{}")
    outcomes = [eventually(lambda number=number: outcome(f"q{number}")) for number in range(80)]
    assert "queues" in outcomes[0]
    assert any("may ask 60 questions a minute" in each for each in outcomes)
    cluster.delete("Question")


def test_a_budget_and_the_usage_outlast_the_leader(cluster, operator, abreast):
    cluster.add_nodes(2, gpu=8)
    name = cluster.namespace  # usage stays when a test ends
    cluster.own(queue(name, budget={"period": "Month", "hours": {GPU: "5m"}}, perUser={"maxRunning": 5}))
    a = running(cluster, "a", group={"queue": name})
    cluster.wait_for_event("Queue", name, "BudgetSpent", namespace="default")
    a.finish()
    used = a.wait_until("Succeeded")["usage"]["hours"][GPU]

    operator.kill()
    cluster.patch("Lease", "abreast", {"spec": {"holderIdentity": None}}, namespace="abreast-system")
    operator.start()
    submit(cluster, "b", group={"queue": name}).wait_until("Waiting", f"of its 0.005 {GPU} hours for this month")
    assert f"raise the budget of the queue {name}" in abreast("why", "b", "-n", name)
    assert f"{name}: each user may have 5 running gangs" in abreast("queues")
    (row,) = json.loads(abreast("usage", "-n", name, "-o", "json"))["usage"]
    assert row["hours"] == pytest.approx(used, abs=16 / 3600)
