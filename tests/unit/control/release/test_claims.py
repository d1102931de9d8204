"""Gangs that claim DRA devices, through the whole control loop."""

import asyncio
from unittest import mock

import pytest

from abreast.sandbox.kubelets import Kubelets
from tests.builders import GPU, QUEUE, flavor, gang, job, job_gang, pod, queue, replicated, template
from tests.devices import (
    DEVICES,
    DRIVER,
    allocated,
    claim_template,
    device_class,
    gpus,
    own,
    request,
    resource_claim,
    resource_slice,
    shared,
)
from tests.e2e.api import eventually
from tests.virtual.client import HOME, is_release
from tests.virtual.components import CLAIMS, suits

pytestmark = pytest.mark.both_ways


def add_gpu_nodes(cluster, count, each=2, **options):
    if not cluster.get("DeviceClass", "gpu"):
        cluster.own(device_class())
        cluster.create(claim_template("one"))
        cluster.create(claim_template("two", request(2)))
    for name in cluster.add_nodes(count, **options):
        cluster.own(resource_slice(name, gpus(each)))


def in_use(cluster):
    return allocated(cluster.list("ResourceClaim"))


def is_allocation(request):
    return request.resource == CLAIMS and bool(request.body and request.body.get("status", {}).get("allocation"))


def test_a_gang_of_three_takes_none_of_two_devices_and_all_of_three(cluster):
    add_gpu_nodes(cluster, 1)
    a = cluster.submit(gang("a", 3, resourceClaims=own("one")))
    a.wait_until("Waiting", "2 of 3 members fit")
    assert (a.gated, in_use(cluster)) == (3, [])

    add_gpu_nodes(cluster, 1, 1)
    a.wait_for_nodes("n1", "n1", "n2")
    assert in_use(cluster) == ["n1/gpu-0", "n1/gpu-1", "n2/gpu-0"]


def test_two_workloads_that_each_need_every_device_take_turns_and_the_second_has_no_claim_meanwhile(cluster):
    add_gpu_nodes(cluster, 2)
    for name in "ab":
        pods = template(resourceClaims=own("two"), **({"schedulerName": "abreast"} if cluster.direct else {}))
        workload = job(name, 2, pods)
        workload["metadata"]["labels"] = {QUEUE: "default"}
        cluster.create(workload)
        cluster.wait(2)
    first, second = cluster.gang("job-a"), cluster.gang("job-b")
    first.wait_until("Running")
    second.wait_until("Waiting")
    assert len(cluster.list("ResourceClaim")) == 2
    first.finish()
    second.wait_until("Running")
    assert len(set(in_use(cluster))) == len(in_use(cluster)) == 4


def test_every_claim_is_allocated_before_the_first_member_goes(cluster, operator):
    add_gpu_nodes(cluster, 2)
    cluster.submit(gang("a", 4, resourceClaims=own("one"))).wait_until("Running")
    order = [is_allocation(each) for each in operator.client.writes if is_allocation(each) or is_release(each)]
    assert order == [True] * 4 + [False] * 4


def test_members_that_share_a_claim_meet_at_its_node_and_their_queue_counts_it_once(cluster):
    add_gpu_nodes(cluster, 2)
    cluster.own(queue("q", capability={DEVICES: 2}))
    cluster.create(resource_claim("ours", request(2)))
    a = cluster.submit(gang("a", 3, resourceClaims=shared("ours"), group={"queue": "q"}))
    a.wait_until("Running")
    assert len(set(a.nodes)) == 1
    eventually(lambda: cluster.get("Queue", "q")["status"]["allocated"][DEVICES] == "2")
    cluster.submit(gang("b", 1, resourceClaims=own("one"), group={"queue": "q"})).wait_until("Waiting", "capability")


def test_devices_count_under_their_extended_resource_and_in_their_flavor(cluster):
    cluster.own(device_class(extendedResourceName=GPU))
    cluster.create(claim_template("two", request(2)))
    for model in ("h100", "a100"):
        add_gpu_nodes(cluster, 2, labels={"model": model})
        cluster.own(flavor(model))
    cluster.own(queue("q", flavors=[{"name": "h100", "capability": {GPU: 2}}, {"name": "a100"}]))
    gangs = (cluster.submit(gang(name, 1, resourceClaims=own("two"), group={"queue": "q"})) for name in "ab")
    assert [each.wait_until("Running")["flavor"] for each in gangs] == ["h100", "a100"]
    eventually(lambda: cluster.get("Queue", "q")["status"]["allocated"][GPU] == "4")


def test_devices_are_won_by_preemption_and_the_victim_comes_back(cluster):
    add_gpu_nodes(cluster, 2)
    low, other = (cluster.submit(job_gang(name, 1, resourceClaims=own("two"))) for name in ("low", "other"))
    eventually(lambda: len(in_use(cluster)) == 4)
    high = cluster.submit(gang("high", 2, resourceClaims=own("one"), priorityClassName=cluster.priority_class(100)))
    high.wait_until("Running")
    assert sorted("Preempted" in each.events for each in (low, other)) == [False, True]
    assert len(set(in_use(cluster))) == len(in_use(cluster)) == 4
    high.finish()
    eventually(lambda: low.nodes and other.nodes)


def test_devices_keep_the_gangs_topology(cluster):
    for rack in "abb":
        add_gpu_nodes(cluster, 1, labels={"rack": rack})
    a = cluster.submit(gang("a", 2, resourceClaims=own("two"), group={"topology": {"required": "rack"}}))
    a.wait_for_nodes("n2", "n3")


def test_a_plain_pods_devices_are_not_taken_until_it_ends(cluster):
    add_gpu_nodes(cluster, 1)
    cluster.create(pod("plain", resourceClaims=own("one")))
    eventually(lambda: cluster.node_of("plain"))
    a = cluster.submit(gang("a", 2, resourceClaims=own("one")))
    a.wait_until("Waiting", "1 of 2 members fit")
    cluster.end_pod("plain")
    a.wait_until("Running")


def test_a_gang_whose_template_is_missing_evicts_nobody_until_it_is_there(cluster):
    add_gpu_nodes(cluster, 1)
    low = cluster.submit(job_gang("low", 1, resourceClaims=own("two")))
    low.wait_until("Running")
    high = cluster.submit(gang("high", 1, resourceClaims=own("mine"), priorityClassName=cluster.priority_class(100)))
    high.wait_until("Waiting", "high-0 needs the ResourceClaimTemplate mine, which does not exist")
    assert low.nodes == ["n1"]
    cluster.create(claim_template("mine"))
    high.wait_until("Running")


def hold_devices(cluster, operator):
    """A gang whose claims are allocated and whose release hangs."""
    add_gpu_nodes(cluster, 2)
    operator.client.before.append(lambda request: is_release(request) and asyncio.sleep(10**6))
    a = cluster.submit(gang("a", 2, resourceClaims=own("two")))
    eventually(lambda: len(in_use(cluster)) == 4)
    operator.stop()
    operator.client.before.clear()
    return a


@pytest.mark.parametrize(
    "change",
    [
        lambda cluster: cluster.delete("PodGroup", "a"),
        lambda cluster: cluster.gang("a").edit(suspend=True),
        lambda cluster: cluster.gang("a").edit(minMember=3),
        lambda cluster: cluster.delete("Pod", "a-1"),
        lambda cluster: cluster.delete("Node", "n2"),
        lambda cluster: cluster.delete("ResourceSlice", "n2"),
        lambda cluster: cluster.delete("DeviceClass", "gpu"),
    ],
    ids=["deleted", "suspended", "grown", "member gone", "node gone", "devices gone", "class gone"],
)
def test_held_devices_are_given_back_after_a_crash_if_the_gang_can_no_longer_start(cluster, operator, change):
    hold_devices(cluster, operator)
    change(cluster)
    operator.start()
    eventually(lambda: not in_use(cluster))
    assert not any(each["spec"].get("nodeName") for each in cluster.list("Pod"))


def test_a_new_leader_keeps_the_held_devices(cluster, operator):
    a = hold_devices(cluster, operator)
    operator.client.writes.clear()
    operator.start()
    a.wait_until("Running")
    assert [each for each in operator.client.writes if each.resource == CLAIMS] == []


def test_a_crash_after_any_write_converges_with_no_device_given_twice(cluster, operator):
    add_gpu_nodes(cluster, 2)
    crashes = []

    def crash(request):
        if request.resource == CLAIMS and request.method == "PATCH":
            crashes.append(request)
            operator.task.cancel()

    operator.client.after.append(crash)
    a = cluster.submit(gang("a", 4, resourceClaims=own("one")))

    def runs():
        assert len(set(in_use(cluster))) == len(in_use(cluster))
        if operator.task.done():
            operator.start()
        return a.status["phase"] == "Running"

    eventually(runs)
    assert len(in_use(cluster)) == 4
    assert len(crashes) >= 2


def test_a_device_that_kube_scheduler_gives_away_at_the_same_moment_is_given_back_before_any_release(cluster, operator):
    add_gpu_nodes(cluster, 1, 1)

    def race(request):
        if is_allocation(request) and not cluster.get("Pod", "plain"):
            cluster.create(pod("plain", resourceClaims=own("one")))
            return asyncio.sleep(0.1)
        return None

    operator.client.before.append(race)
    a = cluster.submit(gang("a", 1, resourceClaims=own("one")))
    eventually(lambda: any(map(is_allocation, operator.client.writes)))
    a.wait_until("Waiting")
    eventually(lambda: in_use(cluster) == ["n1/gpu-0"])
    assert (cluster.node_of("plain"), a.gated) == ("n1", 1)
    # Giving it back took the device out of kube-scheduler's set of those in use, and this puts it in again.
    eventually(lambda: allocated(cluster.list("ResourceClaim", namespace=HOME)) == ["n1/gpu-0"])

    cluster.end_pod("plain")
    a.wait_until("Running")
    a.finish()
    eventually(lambda: not cluster.list("ResourceClaim", namespace=HOME))


def test_a_refused_allocation_is_named_and_holds_nothing(cluster, operator):
    add_gpu_nodes(cluster, 1)
    with operator.client.failing(403, lambda request: is_allocation(request) and request.name.startswith("a-1")):
        a = cluster.submit(gang("a", 2, resourceClaims=own("one")))
        eventually(lambda: "refused to allocate the devices" in a.status["message"] and not in_use(cluster))
        assert a.nodes == []
    a.wait_until("Running")


@pytest.mark.gates_only
def test_a_selector_that_cannot_be_evaluated_is_said_and_left_to_kube_scheduler(cluster, operator):
    add_gpu_nodes(cluster, 1)
    cluster.create(claim_template("odd", request(1, "ip('10.0.0.1').family() == 4")))
    a = cluster.submit(gang("a", 1, resourceClaims=own("odd")))
    a.wait_until("Running", "a device selector that Abreast can't evaluate")
    assert not any(map(is_allocation, operator.client.writes))


@pytest.mark.both_ways
def test_a_stuck_pod_of_another_tenant_does_not_keep_gangs_off_a_nodes_devices(cluster, monkeypatch):
    step = Kubelets._next  # a real kubelet starts no pod whose claim is not reserved for it
    monkeypatch.setattr(
        Kubelets, "_next", lambda self, pod, node: None if pod.name == "stuck" else step(self, pod, node)
    )
    add_gpu_nodes(cluster, 2)
    stuck = resource_claim("stuck")
    stuck["metadata"]["finalizers"] = ["example.com/backup"]
    cluster.create(stuck)
    cluster.create(pod("stuck", nodeName="n1", resourceClaims=shared("stuck")))
    cluster.wait(2)
    a = cluster.submit(gang("a", 1, resourceClaims=own("one")))
    a.wait_for_nodes("n1")
    assert cluster.get("Pod", "stuck")["status"]["phase"] == "Pending"


@pytest.mark.parametrize("kind", ["own", "named"])
def test_a_plain_pods_devices_are_left_out_of_what_queues_divide(cluster, kind):
    add_gpu_nodes(cluster, 2)
    cluster.own(queue("owner", guarantee={DEVICES: 2}))
    cluster.create(resource_claim("mine", request(2)))
    cluster.create(pod("plain", resourceClaims=shared("mine") if kind == "named" else own("two")))
    eventually(lambda: cluster.node_of("plain"))
    a = cluster.submit(gang("a", 1, resourceClaims=own("two")))
    cluster.wait(30)
    assert a.status["phase"] == "Waiting"


@pytest.mark.both_ways
def test_a_claim_without_requests_is_reserved_before_its_pod_is_bound(cluster):
    add_gpu_nodes(cluster, 1)
    cluster.create(resource_claim("null") | {"spec": {"devices": {"requests": []}}})
    cluster.submit(gang("a", 1, resourceClaims=shared("null"))).wait_until("Running")
    assert cluster.get("ResourceClaim", "null").get("status", {}).get("reservedFor")


def test_a_pod_that_names_one_claim_twice_is_its_consumer_once(cluster, operator):
    add_gpu_nodes(cluster, 1, 4)
    cluster.create(resource_claim("ours"))
    cluster.submit(gang("a", 1, resourceClaims=[{"name": each, "resourceClaimName": "ours"} for each in "xy"]))
    cluster.wait(10)
    assert {len(each.body["status"]["reservedFor"]) for each in operator.client.writes if is_allocation(each)} == {1}


@pytest.mark.both_ways
def test_a_members_own_claim_that_something_else_allocated_does_not_loop(cluster, operator):
    add_gpu_nodes(cluster, 1, 1)
    operator.stop()
    a = cluster.submit(gang("a", 1, resourceClaims=own("one")))
    name = eventually(lambda: cluster.list("ResourceClaim"))[0]["metadata"]["name"]
    result = {"request": "gpu", "driver": DRIVER, "pool": "n1", "device": "gpu-0"}
    cluster.patch("ResourceClaim", f"{name}/status", {"status": {"allocation": {"devices": {"results": [result]}}}})
    operator.start()
    cluster.wait(5)
    assert (a.status["phase"], len([each for each in operator.client.writes if each.resource == CLAIMS])) == (
        "Running",
        1,
    )


@pytest.mark.gates_only
def test_an_unpinned_member_is_kept_out_of_flavors_that_its_queue_does_not_list(cluster):
    add_gpu_nodes(cluster, 1, labels={"model": "h100", "gpu": "yes"})
    add_gpu_nodes(cluster, 1, labels={"gpu": "yes"})
    cluster.own(flavor("h100"))
    cluster.own(flavor("rest", nodeSelector={"gpu": "yes"}))
    cluster.own(queue("q", flavors=[{"name": "rest"}]))
    cluster.create(claim_template("odd", request(1, "ip('10.0.0.1').family() == 4")))
    a = cluster.submit(gang("a", 1, resourceClaims=own("odd"), group={"queue": "q"}))
    a.wait_until("Running")
    assert not suits(a.pods[0]["spec"], cluster.get("Node", "n1")), a.nodes


@pytest.mark.parametrize("kind", ["own", "named"])
def test_a_gang_does_not_drain_a_node_whose_devices_a_service_has_for_ever(cluster, kind):
    add_gpu_nodes(cluster, 2)
    cluster.create(resource_claim("mine", request(2)))
    claims = shared("mine") if kind == "named" else own("two")
    cluster.create(replicated("Deployment", "web", 1, template(labels={"app": "web"}, resourceClaims=claims)))
    cluster.wait(5)
    cluster.submit(gang("big", 2, resourceClaims=own("two"))).wait_until("Waiting")
    small = cluster.submit(gang("small", 1, resourceClaims=own("one")))
    cluster.wait(30)
    assert small.status["phase"] == "Running", small.status["message"]


@pytest.mark.parametrize("kind", ["own", "named"])
def test_a_gang_with_its_own_claims_is_not_starved_by_small_ones(cluster, kind):
    add_gpu_nodes(cluster, 1)
    cluster.create(resource_claim("mine", request(2)))
    claims = shared("mine") if kind == "named" else own("two")
    first = cluster.submit(gang("first", 1, resourceClaims=claims))
    first.wait_until("Running")
    add_gpu_nodes(cluster, 1)
    small = [cluster.submit(gang(f"s{n}", 1, resourceClaims=own("one"))) for n in range(2)]
    small[1].wait_until("Running")
    big = cluster.submit(gang("big", 1, resourceClaims=own("two")))
    cluster.wait(5)
    for number in range(8):
        small.append(cluster.submit(gang(f"s{number + 2}", 1, resourceClaims=own("one"))))
        cluster.wait(5)
        if not small[number].nodes:
            break
        small[number].finish()
        cluster.wait(5)
    assert big.status["phase"] == "Running", big.holds


def test_more_members_than_a_claim_can_be_reserved_for_are_refused(cluster):
    add_gpu_nodes(cluster, 1)
    cluster.create(resource_claim("ours"))
    a = cluster.submit(gang("a", 257, resourceClaims=shared("ours")))
    a.wait_until("Waiting", "257 members share the ResourceClaim ours, and Kubernetes allows 256")


def test_a_starting_pods_devices_are_seen_while_the_watch_of_claims_lags(cluster):
    add_gpu_nodes(cluster, 1, 1)
    cluster.create(resource_claim("theirs"))
    cluster.create(resource_claim("ours"))
    cluster.wait(1)
    with mock.patch.object(Kubelets, "_next", return_value=None):
        cluster.api.watchers[CLAIMS].pop()  # the operator's
        cluster.create(pod("plain", resourceClaims=shared("theirs")))
        eventually(lambda: cluster.node_of("plain"))
        a = cluster.submit(gang("a", 1, resourceClaims=shared("ours")))
        cluster.wait(10)
    assert (a.gated, in_use(cluster)) == (1, ["n1/gpu-0"])


def test_gangs_that_share_a_claim_are_evicted_once_and_do_not_come_back_onto_it(cluster):
    add_gpu_nodes(cluster, 1)
    cluster.create(resource_claim("ours", request(2)))
    cluster.own(flavor("all", nodeSelector={}))
    low = [
        cluster.submit(job_gang(f"low-{grace}", 1, resourceClaims=shared("ours"), terminationGracePeriodSeconds=grace))
        for grace in (1, 20)
    ]
    eventually(lambda: all(each.nodes for each in low))
    eventually(lambda: cluster.get("Flavor", "all")["status"]["allocated"] == {DEVICES: "2", "pods": "2"})
    high = cluster.submit(gang("high", 1, resourceClaims=own("one"), priorityClassName=cluster.priority_class(100)))
    high.wait_until("Running")
    bound = {e["object"]["metadata"]["uid"] for e in cluster.api.history["pods"] if "nodeName" in e["object"]["spec"]}
    assert len(bound) == 3


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (
            claim_template("t", request(1, f"device.driver == '{DRIVER.upper()}'")),
            "the class, the selectors and the tolerations",
        ),
        (
            claim_template("t", request(2), constraints=[{"matchAttribute": f"{DRIVER}/index"}]),
            f"the constraint on {DRIVER}/index",
        ),
    ],
)
@pytest.mark.gates_only
def test_a_claim_that_idle_devices_would_not_meet_says_which_part_fails(cluster, template, cause):
    add_gpu_nodes(cluster, 1)
    cluster.create(template)
    cluster.submit(gang("a", 1, resourceClaims=own("t"))).wait_until("Waiting", f"{cause} of the claim template t")


@pytest.mark.gates_only
def test_a_claim_that_cannot_be_evaluated_tries_the_next_flavor_after_a_rollback(cluster, scheduler):
    for model in "ab":
        add_gpu_nodes(cluster, 1, labels={"model": model})
        cluster.own(flavor(model))
    cluster.create(claim_template("odd", request(1, "ip('10.0.0.1').family() == 4")))
    allocate = scheduler._allocate
    with mock.patch.object(scheduler, "_allocate", lambda pod, node: node == "n2" and allocate(pod, node)):
        a = cluster.submit(job_gang("a", 1, resourceClaims=own("odd"), group={"bindTimeoutSeconds": 5}))
        assert a.wait_until("Running")["flavor"] == "b"
