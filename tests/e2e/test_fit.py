"""Fit means what kube-scheduler means, and members are released in an order that it accepts."""

from collections import Counter

import pytest

from tests.builders import (
    GROUP,
    HOST,
    apart,
    attach_limit,
    claim,
    gang,
    job_gang,
    mounting,
    near,
    on_label,
    pod,
    pod_group,
    replicated,
    spread,
    storage_class,
    template,
    volume,
    with_port,
)
from tests.e2e.api import eventually
from tests.e2e.cluster import name_of

ROLE = "abreast.dev/role"

pytestmark = pytest.mark.both_ways


def no_pod_slot(cluster):
    cluster.add_nodes(1, pods=1)
    cluster.create(pod("old", nodeName="n1"))
    return pod("a", "a"), "lacks a pod slot"


def a_taint(cluster):
    cluster.add_nodes(1, taints=[{"key": "maintenance", "effect": "NoSchedule"}])
    return pod("a", "a"), "has the taint maintenance"


def the_wrong_label(cluster):
    cluster.add_nodes(1, labels={"zone": "a"})
    return pod("a", "a", nodeSelector={"zone": "b"}), "lacks the label zone=b"


def a_port_clash(cluster):
    cluster.add_nodes(1)
    cluster.create(with_port(pod("old", nodeName="n1"), 29500))
    return with_port(pod("a", "a"), 29500), "has the host port 29500 in use"


def a_repelling_pod(cluster):
    cluster.add_nodes(1)
    cluster.create(pod("old", nodeName="n1", affinity=apart(HOST, {GROUP: "a"})))
    return pod("a", "a"), "has a pod whose anti-affinity repels it"


def a_spread_limit(cluster):
    cluster.add_nodes(1, labels={"zone": "a"})
    cluster.add_nodes(1, labels={"zone": "b"}, cpu=0)
    cluster.create(pod("old", nodeName="n1", labels={"app": "x"}))
    member = pod("a", "a", cpu=1, labels={"app": "x"}, topologySpreadConstraints=spread("zone", {"app": "x"}))
    return member, "would break its spread over zone (maxSkew 1)"


def no_volume_slot(cluster):
    cluster.add_nodes(1)
    cluster.own(attach_limit("n1", 1))
    for name in ("old", "a"):
        cluster.own(volume(f"{cluster.namespace}-{name}", ""))
        cluster.create(claim(name, "", volumeName=f"{cluster.namespace}-{name}"))
    cluster.create(pod("old", nodeName="n1", volumes=mounting("old")))
    return pod("a", "a", volumes=mounting("a")), "lacks a volume slot for disk.example.com"


@pytest.mark.parametrize(
    "obstacle",
    [no_pod_slot, a_taint, the_wrong_label, a_port_clash, a_repelling_pod, a_spread_limit, no_volume_slot],
    ids=lambda each: each.__name__,
)
@pytest.mark.slow
def test_a_node_that_only_looks_free_is_never_reserved(cluster, obstacle):
    member, cause = obstacle(cluster)
    a = cluster.submit([pod_group("a", 1, suspend=True), member])
    a.wait_until("Waiting", "suspended")
    a.edit(suspend=False)
    a.wait_until("Waiting", cause)
    a.assert_gated(1)

    a.wait_for_nodes(*cluster.add_nodes(1, labels={"zone": "b"}))


def test_linked_gangs_with_two_roles_each_do_not_take_half_each(cluster):
    cluster.add_nodes(2, cpu=4, gpu=8)

    def linked(name):
        servers = [pod(f"{name}-ps-{n}", name, cpu=3, labels={ROLE: "ps"}) for n in range(2)]
        workers = [pod(f"{name}-w-{n}", name, gpu=8, labels={ROLE: "worker"}) for n in range(2)]
        return [
            pod_group(name, 4, minRoleMember={"ps": 2, "worker": 2}),
            *(servers + workers)[:: 1 if name == "a" else -1],
        ]

    a, b = cluster.submit_interleaved(linked("a"), linked("b"))
    a.wait_until("Running")
    message = b.wait_until("Waiting", "0 of 4 members fit")["message"]
    assert "for role ps, 2 nodes lack cpu" in message
    assert "for role worker, 2 nodes lack nvidia.com/gpu" in message
    b.assert_gated(4)


def test_a_gang_whose_claim_can_get_no_volume_is_not_released_until_it_can(cluster):
    cluster.add_nodes(2)
    cluster.own(storage_class(cluster.namespace))
    a = cluster.submit([pod_group("a", 2), pod("a-0", "a"), pod("a-1", "a", volumes=mounting("data"))])
    a.wait_until("Waiting", "can't use the claim data, which does not exist")
    cluster.create(claim("data", cluster.namespace))
    a.wait_until("Waiting", "1 of 2 members fit: after those, 2 nodes can't get a volume for the claim data")
    a.assert_untouched(2)

    cluster.own(volume(cluster.namespace, cluster.namespace, on=on_label(HOST, "In", "n2")))
    a.wait_until("Running")
    assert cluster.node_of("a-1") == "n2"


def test_a_gang_whose_provisioner_never_answers_is_rolled_back_and_names_the_claim(cluster):
    cluster.add_nodes(2)
    cluster.own(storage_class(cluster.namespace, "absent.example.com"))
    cluster.create(claim("data", cluster.namespace))
    plain, hungry = (
        template("a", labels={"x": "plain"}),
        template("a", labels={"x": "hungry"}, volumes=mounting("data")),
    )
    a = cluster.submit(
        [
            pod_group("a", 2, bindTimeoutSeconds=1),
            replicated("ReplicaSet", "p", 1, plain),
            replicated("ReplicaSet", "h", 1, hungry),
        ]
    )

    message = a.wait_for_event("BindTimeout")["message"]
    assert f"only {0 if cluster.direct else 1} of 2 members were bound after 5s" in message
    assert "waits for the claim data to get a volume" in message
    assert "Running" not in a.events


def test_the_target_of_an_affinity_is_bound_before_its_followers(cluster):
    cluster.add_nodes(1, gpu=8, labels={"zone": "small"})
    nodes = cluster.add_nodes(3, gpu=8, labels={"zone": "big"})
    workers = [pod(f"w-{n}", "a", gpu=8, affinity=near("zone", {ROLE: "leader"})) for n in range(3)]
    a = cluster.submit([pod_group("a", 4), *workers, pod("z-leader", "a", cpu=1, labels={ROLE: "leader"})])

    a.wait_until("Running")
    assert set(a.nodes) == set(nodes)
    cluster.assert_never_refused()


def test_members_that_repel_each_other_get_a_zone_each(cluster):
    zones = {node: zone for zone in "abc" for node in cluster.add_nodes(2, labels={"zone": zone})}
    a = cluster.submit(job_gang("a", 3, affinity=apart("zone", {GROUP: "a"})))

    a.wait_until("Running")
    assert sorted(zones[node] for node in a.nodes) == list("abc")
    cluster.assert_never_refused()


@pytest.mark.parametrize("rule", [{}, {"nodeAffinityPolicy": "Ignore"}, {"minDomains": 3}], ids=str)
def test_a_spread_gang_ends_up_spread(cluster, rule):
    zones = {
        node: zone
        for zone, count in zip("abc", (3, 1, 1), strict=True)
        for node in cluster.add_nodes(count, labels={"zone": zone})
    }
    a = cluster.submit(job_gang("a", 13, cpu=1, topologySpreadConstraints=spread("zone", {GROUP: "a"}, **rule)))

    a.wait_until("Running")
    assert sorted(Counter(zones[node] for node in a.nodes).values()) == [4, 4, 5]
    cluster.assert_never_refused()
    eventually(lambda: not a.placeholders)
    assert cluster.events("Pod", a.names[0]) == {}


@pytest.mark.gates_only
def test_placeholders_keep_the_room_of_later_waves_from_plain_pods(cluster, tripwire):
    nodes = [cluster.add_nodes(1, gpu=8, labels={"zone": zone})[0] for zone in "ab"]
    wire = tripwire("a-")
    rule = spread("zone", {GROUP: "a"}, nodeAffinityPolicy="Ignore")
    a = cluster.submit(job_gang("a", 4, gpu=4, topologySpreadConstraints=rule))
    wire.wait_for(2)
    assert a.holds == a.placeholders == nodes

    cluster.create(pod("intruder", gpu=1))
    eventually(lambda: cluster.refusal_of("intruder"))
    wire.allow()
    a.wait_for_nodes(*nodes, *nodes)


def test_a_job_gets_the_tightest_rack_with_its_ranks_side_by_side(cluster):
    cluster.add_nodes(4, gpu=8, labels={"rack": "big"})
    cluster.add_nodes(1, gpu=8, labels={"rack": "small"})
    first, second = cluster.add_nodes(2, gpu=8, labels={"rack": "snug"})
    a = cluster.submit(job_gang("a", 4, gpu=4, group={"topology": {"required": "rack"}}))

    a.wait_until("Running")
    assert [cluster.node_of(name) for name in a.names] == [first, first, second, second]


def test_a_driver_starts_while_room_for_its_executors_is_kept(cluster):
    nodes = cluster.add_nodes(2, gpu=8)
    expected = [{"role": "executor", "count": 2, "requests": {"nvidia.com/gpu": 8}}]
    a = cluster.submit([pod_group("a", 1, expected=expected), pod("driver", "a", cpu=1)])
    a.wait_until("Running", "2 more are expected")
    assert a.placeholders == nodes

    b = cluster.submit(gang("b", 1, gpu=8))
    cluster.create(pod("plain", gpu=1))
    eventually(lambda: cluster.refusal_of("plain"))
    for number in range(2):
        executor = cluster.create(pod(f"executor-{number}", "a", gpu=8, labels={ROLE: "executor"}))
        eventually(lambda: cluster.node_of(name_of(executor)))  # noqa: B023
        eventually(lambda left=1 - number: len(a.placeholders) == left)
    b.assert_gated(1)


def test_placeholders_go_when_their_time_is_up_or_their_gang_is_deleted(cluster):
    cluster.add_nodes(2, gpu=8)
    expected = [{"count": 1, "requests": {"nvidia.com/gpu": 8}}]
    brief = cluster.submit(gang("brief", 1, group={"expected": expected, "recoveryTimeoutSeconds": 3}))
    lasting = cluster.submit(gang("lasting", 1, group={"expected": expected}))
    eventually(lambda: brief.placeholders and lasting.placeholders)
    b = cluster.submit(gang("b", 2, gpu=8))

    b.wait_until("Waiting", "1 of 2 members fit")
    cluster.delete("PodGroup", "lasting")
    b.wait_until("Running")
    assert brief.status["phase"] == "Running"
