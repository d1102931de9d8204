"""Workloads and queues that were written for Kueue or Volcano."""

import pytest

from tests.builders import GPU, QUEUE, gang, pod, pod_group
from tests.e2e.api import eventually
from tests.workloads import AT_THE_GATE, SUSPENDABLE, Example

KUEUE, PREFIX, RACK = "kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/", "example.com/rack"


def create(cluster, kind, name, **fields):
    meta = {"name": name} | ({} if kind == "LocalQueue" else {"namespace": ""})
    cluster.create({"apiVersion": KUEUE, "kind": kind, "metadata": meta} | fields)


def cluster_queue(cluster, name, *quotas, **spec):
    flavors = [{"name": f"f{n}", "resources": [{"name": GPU} | quota]} for n, quota in enumerate(quotas)]
    groups = [{"coveredResources": [GPU], "flavors": flavors}]
    create(cluster, "ClusterQueue", name, spec={"namespaceSelector": {}, "resourceGroups": groups} | spec)
    create(cluster, "LocalQueue", f"local-{name}", spec={"clusterQueue": name})


def for_kueue(example, **labels):
    example.body["metadata"]["labels"] = {PREFIX + key.replace("_", "-"): value for key, value in labels.items()}
    return example


def spec_of(cluster, queue):
    return (cluster.get("Queue", queue) or {}).get("spec", {})


@pytest.mark.parametrize("kind", [*SUSPENDABLE, *AT_THE_GATE])
def test_queue_name_puts_any_kind_under_its_cluster_queues_quota(cluster, kind):
    cluster.add_nodes(2, gpu=8)
    cluster_queue(cluster, "team", {"nominalQuota": 4})
    example = for_kueue(Example(cluster, kind, seconds=20), queue_name="local-team").submit()
    example.wait_until_waiting("the queue team")
    quota = "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota"
    cluster.patch(f"{KUEUE}/ClusterQueue", "team", [{"op": "add", "path": quota, "value": 16}], namespace="")
    example.wait_until_running()


def test_and_a_bare_pod(cluster):
    cluster.add_nodes(1, gpu=8)
    cluster_queue(cluster, "team", {"nominalQuota": 4})
    cluster.create(pod("a", gpu=8, labels={f"{PREFIX}queue-name": "local-team"}))
    eventually(lambda: ["the queue team" in each["status"]["message"] for each in cluster.list("PodGroup")] == [True])


def test_a_cohort_has_the_quotas_of_all_in_it_whether_or_not_it_has_an_object(cluster):
    cluster_queue(cluster, "a", {"nominalQuota": 4, "borrowingLimit": 2, "lendingLimit": 1}, cohortName="lab")
    cluster_queue(cluster, "b", {"nominalQuota": 2}, {"nominalQuota": "6"}, cohort="lab", stopPolicy="Hold")
    eventually(lambda: spec_of(cluster, "cohort-lab")["capability"] == {GPU: "12"})
    a, b = spec_of(cluster, "a"), spec_of(cluster, "b")
    assert [a[each] for each in ("guarantee", "deserved", "capability")] == [{GPU: "3"}, {GPU: "4"}, {GPU: "6"}]
    assert (b["parent"], b["deserved"], b.get("capability", {}), b["state"]) == ("cohort-lab", {GPU: "8"}, {}, "Closed")

    own = [{"flavors": [{"name": "f0", "resources": [{"name": GPU, "nominalQuota": 8}]}]}]
    create(cluster, "Cohort", "lab", spec={"parentName": "all", "resourceGroups": own})
    eventually(lambda: spec_of(cluster, "cohort-all")["capability"] == {GPU: "20"})
    eventually(lambda: (spec := spec_of(cluster, "cohort-lab"))["parent"] == "cohort-all" and not spec["capability"])
    for kind in ("Cohort", "ClusterQueue"):
        cluster.delete(f"{KUEUE}/{kind}", namespace="")
    eventually(lambda: not cluster.list("Queue"))


def test_a_cluster_queue_with_no_namespace_selector_is_for_no_namespace(cluster):
    cluster.add_nodes(2, gpu=8)
    cluster_queue(cluster, "team", {"nominalQuota": 16}, namespaceSelector=None)
    for_kueue(Example(cluster, "job"), queue_name="local-team").submit().wait_until_waiting("not for the namespace")


def test_the_priority_class_the_time_limit_and_the_topology_hold(cluster):
    for rack in "abb":
        cluster.add_nodes(1, gpu=8, labels={RACK: rack})
    low = cluster.submit(gang("low", 3, gpu=8))
    low.wait_until("Running")
    create(cluster, "WorkloadPriorityClass", "high", value=10)
    example = for_kueue(
        Example(cluster, "job"), queue_name="default", priority_class="high", max_exec_time_seconds="20"
    )
    example.spec["template"]["metadata"] = {"annotations": {f"{PREFIX}podset-required-topology": RACK}}
    example.submit().gang.wait_for_nodes("n2", "n3")
    example.gang.wait_until("Failed", "maxRuntimeSeconds of 20")
    assert "PriorityClassIgnored" not in example.gang.events


def test_a_wrong_value_is_refused(cluster):
    with pytest.raises(cluster.Error, match="max-exec-time-seconds must be a whole number, not '1h'"):
        for_kueue(Example(cluster, "job"), queue_name="default", max_exec_time_seconds="1h").submit()


@pytest.mark.parametrize("kind", ["deployment", "statefulset", "job"])
def test_volcanos_group_min_member_on_the_workload_makes_a_gang(cluster, kind):
    cluster.add_nodes(1, gpu=8)
    example = Example(cluster, kind)
    example.body["metadata"] = {"name": "example", "annotations": {"scheduling.volcano.sh/group-min-member": "2"}}
    example.spec["template"]["spec"]["schedulerName"] = "volcano"
    example.submit().wait_until_waiting()
    assert example.gpus == 0
    cluster.add_nodes(1, gpu=8)
    example.wait_until_running()


@pytest.mark.parametrize(
    "field", [{"schedulingGroup": {"podGroupName": "w-g"}}, {"workloadRef": {"name": "w", "podGroup": "g"}}]
)
def test_pods_that_name_a_pod_group_of_kubernetes_are_one_gang_and_are_not_pinned(cluster, field):
    cluster.add_nodes(2, gpu=8)
    for name, labels in (("a", {QUEUE: "default"}), ("b", {QUEUE: "default"}), ("theirs", {})):
        cluster.create(pod(name, labels=labels, **field))
    assert "min-member" in cluster.wait_for_event("Pod", "a", "PodGroupMissing")["message"]
    assert not cluster.get("Pod", "theirs")["spec"].get("schedulingGates")
    cluster.create(pod_group("w-g", 2))
    cluster.gang("w-g").wait_until("Running", "2 members have a scheduling group")
    assert [each["spec"].get("affinity") for each in cluster.list("Pod")] == [None] * 3


def test_a_local_queue_that_is_stopped_starts_nothing(cluster):
    cluster.add_nodes(2, gpu=8)
    create(cluster, "LocalQueue", "mine", spec={"clusterQueue": "default", "stopPolicy": "Hold"})
    example = Example(cluster, "job")
    example.body["metadata"]["labels"] = {f"{PREFIX}queue-name": "mine"}
    example.submit().wait_until_waiting("the LocalQueue mine has stopPolicy: Hold")
    cluster.patch(f"{KUEUE}/LocalQueue", "mine", {"spec": {"stopPolicy": "None"}})
    example.wait_until_running()


def test_resource_flavors_carry_over_with_their_quotas_and_their_order(cluster):
    cluster.add_nodes(2, gpu=8, labels={"model": "new"}, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    cluster.add_nodes(2, gpu=8, labels={"model": "old"})
    cluster_queue(cluster, "team", {"nominalQuota": 8}, {"nominalQuota": 16})
    tolerations = [{"key": "gpu", "operator": "Exists"}]
    create(cluster, "ResourceFlavor", "f0", spec={"nodeLabels": {"model": "new"}, "tolerations": tolerations})
    create(cluster, "ResourceFlavor", "f1", spec={"nodeLabels": {"model": "old"}})
    eventually(
        lambda: [each["capability"] for each in spec_of(cluster, "team")["flavors"]] == [{GPU: "8"}, {GPU: "16"}]
    )

    gangs = (cluster.submit(gang(name, 1, gpu=8, group={"queue": "team"})) for name in "abc")
    assert [each.wait_until("Running")["flavor"] for each in gangs] == ["f0", "f1", "f1"]
    cluster.submit(gang("d", 1, gpu=8, group={"queue": "team"})).wait_until("Waiting", "capability")


def test_the_quota_of_a_resource_flavor_with_no_labels_is_a_total(cluster):
    create(cluster, "ResourceFlavor", "f0", spec={})
    cluster_queue(cluster, "team", {"nominalQuota": 8})
    eventually(lambda: spec_of(cluster, "team")["capability"] == {GPU: "8"})
    assert (cluster.list("Flavor"), spec_of(cluster, "team").get("flavors", [])) == ([], [])


def test_labelled_flavors_in_two_resource_groups_become_totals_with_a_warning(cluster):
    cluster.add_nodes(2, gpu=8, labels={"model": "h100", "arch": "amd64"})
    groups = []
    for name, label, resource in (("amd64", "arch", "cpu"), ("h100", "model", GPU)):
        create(cluster, "ResourceFlavor", name, spec={"nodeLabels": {label: name}})
        groups.append({"flavors": [{"name": name, "resources": [{"name": resource, "nominalQuota": 8}]}]})
    cluster_queue(cluster, "team", resourceGroups=groups)
    eventually(
        lambda: any("several resource groups" in each["message"] for each in cluster.list("Event", namespace=""))
    )
    cluster.submit(gang("a", 2, gpu=8, group={"queue": "team"})).wait_until("Waiting", "capability of 8")
