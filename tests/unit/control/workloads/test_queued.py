"""A workload with the queue label has no pods while it waits."""

import itertools

import pytest

from tests.builders import GATE, GPU, GROUP, QUEUE, gang, job, queue, template
from tests.e2e.api import eventually
from tests.unit.control.workloads.queued import full, is_suspended, queued, resumes, submit
from tests.virtual.client import is_release, is_touch
from tests.workloads import SPEC, Example


def test_it_waits_with_the_message_that_its_pods_would_get(cluster):
    cluster.add_nodes(2, gpu=8)
    with_pods, without = cluster.submit(gang("pods", 3, gpu=8)), submit(cluster, "a", 3, gpu=8)
    message = with_pods.wait_until("Waiting", GPU)["message"]
    assert without.wait_until("Waiting", "as in a sweep, write `minMember: 1`")["message"].startswith(message)
    assert (without.pods, is_suspended(cluster, "a")) == ([], True)
    assert cluster.wait_for_event("Job", "a", "Waiting")["message"].startswith(message)
    meta = cluster.get("PodGroup", "job-a")["metadata"]
    assert (meta["annotations"]["abreast.dev/workload"], meta["ownerReferences"][0]["name"]) == ("Job/a", "a")


@pytest.mark.both_ways
def test_one_that_fits_needs_no_placeholder_and_no_member_goes_before_all_exist(cluster, operator):
    cluster.add_nodes(3, gpu=8)
    cluster.api.webhook, webhook = (lambda pod: (refuse_third(pod), webhook(pod))), cluster.api.webhook

    def refuse_third(pod):
        if pod["metadata"]["name"].startswith("a-2") and not is_allowed:
            pod["spec"]["schedulingGates"] = [{"name": "example.com/other"}]

    is_allowed = False
    a = submit(cluster, "a", 3, gpu=8)
    a.wait_until("Pending", "2 of 3")
    assert not any(map(is_release, operator.client.writes))
    is_allowed = True
    cluster.delete("Pod", a.names[2])
    a.wait_until("Running")
    assert not [each for each in operator.client.writes if "placeholder" in each.name]


def test_a_long_queue_creates_no_pod(cluster, operator):
    full(cluster)
    gangs = [submit(cluster, f"j{number}", 64, gpu=8) for number in range(40)]
    for each in gangs:
        each.wait_until("Waiting")
    assert len(cluster.list("Pod")) == 2
    assert resumes(operator) == []


def test_placeholders_hold_its_room_while_it_drains_and_its_victims_stop(cluster):
    cluster.add_nodes(2, gpu=8)
    slow = {"annotations": {"sandbox.abreast.dev/shutdown-seconds": "20"}, "terminationGracePeriodSeconds": 20}
    low = cluster.submit(gang("low", 1, gpu=8, **slow))
    low.wait_until("Running")
    draining = submit(cluster, "draining", 2, gpu=8)
    eventually(lambda: draining.placeholders == ["n1", "n2"])
    cluster.delete("Job", "draining")
    high = submit(cluster, "high", 2, gpu=8, priorityClassName=cluster.priority_class(10))
    high.wait_until("Waiting", "waiting for the gang test/low")
    assert (high.placeholders, high.pods) == (["n1", "n2"], [])
    high.wait_until("Running")
    eventually(lambda: not high.placeholders)


def test_if_its_room_is_lost_after_the_resume_it_is_suspended_again(cluster, operator, scheduler):
    cluster.add_nodes(2, gpu=8)
    with scheduler.frozen():
        a = submit(cluster, "a", 2, "bindTimeoutSeconds: 30", gpu=8)
        eventually(lambda: len(a.holds) == 2)
        cluster.taint("n2")
    cluster.wait(20)
    assert (a.gated, is_suspended(cluster, "a")) == (2, False)
    assert "30s after it was resumed, the Job had pods with no room" in a.wait_for_event("BindTimeout")["message"]
    eventually(lambda: not a.pods)
    cluster.taint("n2", None)
    a.wait_until("Running")


def test_one_whose_pods_never_come_gives_its_room_back(cluster):
    cluster.add_nodes(2, gpu=8)
    stuck = Example(cluster, "pytorchjob", "stuck").stating("bindTimeoutSeconds: 30")
    with cluster.refusing_pods("stuck"):
        stuck.submit().gang.wait_until("Waiting", "waiting for 2 pods to be created")
        other = submit(cluster, "b", 2, gpu=8)
        assert "had yet to create 2 pods" in stuck.gang.wait_for_event("BindTimeout")["message"]
        other.wait_until("Running")


def add_to_pods(cluster, change):
    webhook = cluster.api.webhook
    cluster.api.webhook = lambda pod: (GROUP in pod["metadata"].get("labels", {}) and change(pod), webhook(pod))


def test_pods_that_admission_makes_bigger_are_planned_so_from_then_on(cluster, operator):
    cluster.add_nodes(1, cpu=4)
    sidecar = {"name": "mesh", "image": "mesh", "resources": {"requests": {"cpu": "1"}}}
    add_to_pods(cluster, lambda pod: pod["spec"]["containers"].append(sidecar))
    a = submit(cluster, "a", 2, "bindTimeoutSeconds: 10", cpu=2)
    a.wait_for_event("BindTimeout")
    operator.start()
    cluster.wait(1000)
    assert (len(resumes(operator)), a.pods) == (1, [])
    a.wait_until("Waiting", "cpu")
    add_to_pods(cluster, lambda pod: pod["spec"]["containers"].append(sidecar))
    cluster.add_nodes(1, cpu=4)
    a.wait_until("Running")


def test_pods_that_keep_not_fitting_for_another_reason_are_left_at_the_gate(cluster, operator):
    cluster.add_nodes(1)
    nowhere = {"matchExpressions": [{"key": "no", "operator": "Exists"}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [nowhere]}}}
    add_to_pods(cluster, lambda pod: pod["spec"].update(affinity=affinity))
    a = submit(cluster, "a", 2, "bindTimeoutSeconds: 10")
    cluster.wait(1000)
    assert (len(resumes(operator)), a.gated) == (4, 2)


def test_what_admission_will_add_is_applied_beforehand(cluster, operator):
    cluster.add_nodes(1, cpu=4, gpu=8, taints=[{"key": GPU, "effect": "NoSchedule"}])
    limits = [{"type": "Container", "defaultRequest": {"cpu": "2"}}]
    cluster.create({"kind": "LimitRange", "metadata": {"name": "usual"}, "spec": {"limits": limits}})
    a = submit(cluster, "a", 2, gpu=1, runtimeClassName="vm")
    a.wait_until("Pending", "the Job can't start: there is no RuntimeClass vm")
    cluster.own({"kind": "RuntimeClass", "metadata": {"name": "vm"}, "overhead": {"podFixed": {"cpu": "1"}}})
    a.wait_until("Waiting", "cpu")
    assert resumes(operator) == []
    cluster.delete("LimitRange", "usual")
    eventually(lambda: resumes(operator))


@pytest.mark.parametrize(("key", "hard"), [("pods", "3"), (f"requests.{GPU}", "3"), ("limits.memory", "3Gi")])
def test_it_is_resumed_only_when_the_resource_quota_has_room_for_all(cluster, operator, key, hard):
    cluster.add_nodes(1, gpu=8)
    cluster.create({"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {}})
    cluster.patch("ResourceQuota", "team/status", {"status": {"hard": {key: hard}, "used": {key: "0"}}})
    bodies = [queued(name, 2, gpu=1, limits={"memory": "1Gi"}) for name in "ab"]
    with cluster.refusing_pods("a-"):
        for body in bodies:
            body["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"] = {"memory": "1Mi"}
            cluster.create(body)
        cluster.gang("job-b").wait_until("Waiting", f"of {key} left")
        assert [each.name for each in resumes(operator)] == ["a"]
        cluster.delete("Job", "a")
        cluster.gang("job-b").wait_until("Running")


def test_a_sweep_starts_as_far_as_it_fits(cluster):
    cluster.add_nodes(2, gpu=8)
    sweep = submit(cluster, "a", 5, "minMember: 1", gpu=8)
    sweep.wait_until("Running", "2 of 5 members are bound")


def test_the_pod_group_follows_the_annotation_and_the_label_and_keeps_a_users_own_edits(cluster):
    def spec():
        return cluster.get("PodGroup", "job-a")["spec"]

    full(cluster)
    cluster.own(queue("other"))
    a = submit(cluster, "a", 2, "maxRuntimeSeconds: 60\ntopology: {preferred: [rack]}", gpu=8)
    a.wait_until("Waiting")
    a.edit(scheduleTimeoutSeconds=999, maxRuntimeSeconds=70)
    changes = {"labels": {QUEUE: "other"}, "annotations": {SPEC: "maxRuntimeSeconds: 60\npreemptible: false"}}
    cluster.patch("Job", "a", {"metadata": changes, "spec": {"parallelism": 1}})
    wanted = {"minMember": 1, "queue": "other", "preemptible": False}
    eventually(lambda: spec() == wanted | {"scheduleTimeoutSeconds": 999, "maxRuntimeSeconds": 70})


def test_a_user_who_suspends_it_while_it_runs_is_obeyed(cluster):
    cluster.add_nodes(1)
    a = submit(cluster, "a", 2)
    a.wait_until("Running")
    cluster.patch("Job", "a", {"spec": {"suspend": True}})
    a.wait_until("Pending", "its Job is suspended")
    cluster.wait(600)
    assert (a.pods, a.status.get("reservation")) == ([], None)
    cluster.patch("Job", "a", {"spec": {"suspend": False}})
    a.wait_until("Running")


def test_a_tenant_who_resumes_it_gets_pods_that_wait_at_the_gate(cluster):
    full(cluster)
    a = submit(cluster, "a", 2, gpu=8)
    a.wait_until("Waiting")
    cluster.patch("Job", "a", {"spec": {"suspend": False}})
    eventually(lambda: a.gated == 2)
    cluster.wait(130)
    assert (a.pods, is_suspended(cluster, "a")) == ([], True)


def test_its_pod_group_holds_it_back_and_is_made_again_if_deleted(cluster):
    cluster.add_nodes(1)
    a = submit(cluster, "a", 2)
    a.wait_until("Running")
    a.edit(suspend=True)
    a.wait_until("Waiting", "suspended by spec.suspend")
    assert a.pods == []
    cluster.taint("n1")
    cluster.delete("PodGroup", "job-a")
    a.wait_until("Waiting", "taint")
    assert is_suspended(cluster, "a")


def test_at_its_time_limit_it_fails_and_stays_suspended(cluster):
    cluster.add_nodes(1)
    a = submit(cluster, "a", 2, "maxRuntimeSeconds: 20")
    a.wait_until("Failed", "maxRuntimeSeconds of 20")
    cluster.wait(600)
    assert (a.pods, a.status["phase"]) == ([], "Failed")


def test_a_job_that_is_past_its_first_wave_comes_back_after_a_stop(cluster):
    cluster.add_nodes(1)
    a = submit(cluster, "a", 2, spec={"completions": 6})
    a.wait_until("Running")
    a.finish()
    a.wait_until("Running", "2 members are bound and 2 succeeded")
    a.edit(suspend=True)
    eventually(lambda: not a.pods)
    a.edit(suspend=False)
    eventually(lambda: len(a.nodes) == 2)


def test_a_job_that_the_webhook_sees_only_as_it_is_resumed_starts(cluster):
    cluster.add_nodes(1, gpu=8)
    webhook = cluster.api.workload_webhook
    cluster.api.workload_webhook = lambda body, old: old and webhook(body, old)
    submit(cluster, "a", 1, gpu=8, spec={"suspend": True}).wait_until("Running")


def test_in_a_namespace_with_a_queue_workloads_are_queued_and_a_suspended_one_is_left_alone(cluster):
    cluster.patch("Namespace", "test", {"metadata": {"labels": {QUEUE: "default"}}})
    blocker = full(cluster)
    cluster.create(job("a", 2, template(gpu=4)))
    cluster.create(job("held", 2, template(gpu=4), suspend=True))
    assert cluster.gang("job-a").wait_until("Waiting")["members"]["present"] == 0
    blocker.finish()
    cluster.gang("job-a").wait_until("Running")
    assert (is_suspended(cluster, "held"), cluster.get("PodGroup", "job-held")) == (True, None)
    cluster.patch("Job", "held", {"spec": {"suspend": False}})
    cluster.gang("job-held").wait_until("Running")


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["job", "trainjob", "rayjob"])
@pytest.mark.parametrize("way", ["gates", "direct"])
def test_it_converges_if_the_operator_is_killed_after_every_write(cluster, operator, kind, way):
    def stop(request):
        """A new leader first touches pods, sweeps up canaries and stores the usage, so it would never get further."""
        is_routine = is_touch(request) or "canary" in request.name or request.resource in ("events", "configmaps")
        if request.method == "POST" and "placeholder" in request.name:
            is_routine = next(placeholders) > 2  # one that was never nominated is made again
        if request.method != "GET" and request.name and not is_routine:
            operator.task.cancel()

    placeholders = itertools.count()
    cluster.add_nodes(2, gpu=8)
    operator.client.after.append(stop)
    example = Example(cluster, kind, seconds=10).submit()
    for _ in range(120):
        cluster.wait(0.5)
        if example.gang.status.get("phase") == "Succeeded":
            return
        if operator.task.done():
            operator.start()
    pytest.fail(str(example.gang.status))


def test_a_job_with_the_label_on_its_template_has_its_pods_and_is_warned_of_its_deadline(cluster):
    full(cluster)
    body = job("a", 2, template(gpu=8, labels={QUEUE: "default"}), activeDeadlineSeconds=600)
    body["metadata"] |= {"labels": {QUEUE: "default"}, "annotations": {SPEC: "preemptible: false"}}
    name = f"job-a-{cluster.create(body)['metadata']['uid'][:5]}"
    assert "move the label" in cluster.wait_for_event("PodGroup", name, "DeadlineRuns")["message"]
    assert [pod["spec"]["schedulingGates"] for pod in cluster.list("Pod")[:2]] == [[{"name": GATE}]] * 2
    assert cluster.get("PodGroup", name)["spec"] == {"minMember": 2, "queue": "default", "preemptible": False}


def test_one_whose_pods_admission_refuses_preempts_once_and_then_waits_without_room(cluster, operator):
    cluster.add_nodes(2, gpu=8)
    low = submit(cluster, "low", 2, gpu=8)
    low.wait_until("Running")
    with cluster.refusing_pods("bad"):
        bad = submit(cluster, "bad", 2, gpu=8, priorityClassName=cluster.priority_class(10))
        cluster.wait(3000)
        assert (bad.status["phase"], low.status["phase"]) == ("Pending", "Running")
    assert [each.name for each in resumes(operator)].count("low") == 2
    bad.wait_until("Running")


def test_a_priority_class_that_its_pods_could_not_have_preempts_nobody(cluster):
    low, high = full(cluster), cluster.priority_class(10)
    cluster.own({"kind": "PriorityClass", "metadata": {"name": "abreast-canary"}, "value": 10**9})
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": [high]}]}
    cluster.create({"kind": "ResourceQuota", "metadata": {"name": "urgent"}, "spec": {"scopeSelector": scope}})
    cluster.patch("ResourceQuota", "urgent/status", {"status": {"hard": {"pods": "1"}}})
    submit(cluster, "a", 2, gpu=8, priorityClassName=high).wait_until("Waiting", "the ResourceQuota urgent")
    submit(cluster, "b", 2, gpu=8, priorityClassName="abreast-canary").wait_until("Pending", "Abreast's own pods")
    submit(cluster, "c", 2, cpu=1).wait_until("Running")
    assert len(low.nodes) == 2


def test_pods_that_come_slowly_but_steadily_are_waited_for(cluster, operator):
    cluster.add_nodes(1)
    with cluster.refusing_pods("a-2"):
        with cluster.refusing_pods("a-1"):
            a = submit(cluster, "a", 3, "bindTimeoutSeconds: 30")
            cluster.wait(20)
        cluster.wait(20)
    a.wait_until("Running")
    assert len(resumes(operator)) == 1


def test_a_job_from_before_the_webhook_stays_in_its_gang_when_it_is_stopped(cluster):
    cluster.patch("Namespace", "test", {"metadata": {"labels": {QUEUE: "default"}}})
    cluster.add_nodes(1)
    webhook, cluster.api.workload_webhook = cluster.api.workload_webhook, lambda body, old: None
    old = cluster.gang(f"job-a-{cluster.create(queued('a', 2))['metadata']['uid'][:5]}")
    old.wait_until("Running")
    cluster.api.workload_webhook = webhook
    old.edit(suspend=True)
    cluster.wait(300)
    assert (is_suspended(cluster, "a"), cluster.get("PodGroup", "job-a")) == (True, None)


def test_a_kind_whose_crd_drops_the_templates_labels_is_told_so_and_not_written_in_a_loop(cluster, operator):
    herd = {"apiVersion": "example.com/v1", "kind": "Herd"}
    operator.start({"workloads": [herd | {"suspend": "spec.asleep"}]})
    webhook = cluster.api.workload_webhook

    def prune(body, old):
        webhook(body, old)
        body.get("spec", {}).get("template", {}).pop("metadata", None)

    cluster.api.workload_webhook = prune
    meta = {"name": "h", "labels": {QUEUE: "default"}}
    cluster.create(herd | {"metadata": meta, "spec": {"template": template()}})
    assert "the CRD of Herd must keep them" in cluster.wait_for_event("Herd", "h", "InvalidWorkload")["message"]
    cluster.wait(60)
    assert sum(each.name == "h" for each in operator.client.writes) < 20


@pytest.mark.parametrize(("kind", "stated"), [("statefulset", ""), ("deployment", "minMember: 2")])
def test_a_namespaces_queue_makes_the_same_gang_of_a_service_as_the_label(cluster, kind, stated):
    cluster.patch("Namespace", "test", {"metadata": {"labels": {QUEUE: "default"}}})
    cluster.add_nodes(1, gpu=8)
    example = Example(cluster, kind).stating(stated)
    del example.body["metadata"]["labels"]
    example.spec["podManagementPolicy"] = "OrderedReady"
    example.submit().wait_until_waiting()
    assert ([each["spec"]["minMember"] for each in example.groups], example.gpus) == ([2], 0)


@pytest.mark.parametrize(
    ("stated", "message"),
    [("minMember: 5", "its minMember is 5, and the Job has 2 pods"), ("minRoleMember: {x: 1}", "1 of the role x")],
)
def test_a_minimum_that_the_workload_cannot_reach_is_named(cluster, stated, message):
    submit(cluster, "a", 2, stated).wait_until("Pending", message)


def test_one_whose_pods_have_their_room_is_not_soon_rolled_back_for_a_slow_scheduler(cluster, operator, scheduler):
    operator.start({"timing": {"keepRoomSeconds": 100}})
    cluster.add_nodes(2, gpu=8)
    with scheduler.frozen():
        a = submit(cluster, "a", 2, "bindTimeoutSeconds: 10", gpu=8)
        cluster.wait(60)
        assert not is_suspended(cluster, "a")
        cluster.wait(60)
        assert "its pods had yet to be released" in a.wait_for_event("BindTimeout")["message"]
    a.wait_until("Running")
