"""Offers from metrics, shedding, and placing reclaimed and NUMA-bound pods."""

import random

import pytest

from abreast.api.config import Reclaim
from abreast.api.names import RECLAIMED_CPU as CPU
from abreast.api.names import RECLAIMED_MEMORY as MEMORY
from abreast.api.objects import Key
from abreast.placement.plugins import BUILT_IN
from abreast.reclaim.offer import evaluate
from abreast.reclaim.usage import Usage, parse_samples
from tests.builders import gang, offer, pod, pod_group

GUARANTEED = {"status": {"qosClass": "Guaranteed"}}


class Metered:
    """A node of 10 cores whose offer comes from metrics."""

    def __init__(self, world, **reclaimed):
        self.world, self.usage = world, Usage(300)
        world.add_nodes(1, cpu=10, memory="10Gi")
        world.add(
            {
                "kind": "QoSNodeResource",
                "metadata": {"name": "n1"},
                "spec": {"source": "Metrics", "reclaimed": reclaimed},
            }
        )

    def sample(self, cores, **pods):
        def item(name, used, **meta):
            usage = {"cpu": f"{round(used * 10**9)}n", "memory": "1048576Ki"}
            body = {"containers": [{"usage": usage}]} if meta else {"usage": usage}
            return {"metadata": {"name": name} | meta, "timestamp": self.world.now.isoformat()} | body

        of_pods = parse_samples(item(name, used, namespace="test") for name, used in pods.items())
        (of_node,) = parse_samples([item("n1", cores), {"metadata": {"name": "broken"}}]).values()
        self.usage.record("n1", of_node, self.world.cache.pods_on("n1"), of_pods)
        self.world.wait(15)
        return self.standing()

    def standing(self):
        cache, key = self.world.cache, Key("", "n1")
        return evaluate(
            cache.offers.records[key],
            cache.nodes.records[key],
            cache.pods_on("n1"),
            self.usage,
            Reclaim(),
            self.world.now,
        )


def test_the_offer_is_a_safe_share_less_the_use_that_is_not_reclaimed(world):
    node = Metered(world)
    world.add(
        pod("web", cpu=9, nodeName="n1") | {"status": {"phase": "Running"}},
        pod("cheap", limits={CPU: 4000}, nodeName="n1"),
    )
    assert node.sample(6.5, web=2, cheap=4).amounts == {CPU: 5500, MEMORY: 8 * 2**30}

    world.add(pod("new", cpu=3, nodeName="n1"))
    assert node.standing().amounts[CPU] == 2500


def test_a_spike_lowers_the_offer_for_the_window_but_is_no_ground_for_eviction(world):
    node = Metered(world, cpu="6")
    node.sample(7)
    after = node.sample(1)
    assert (after.amounts[CPU], after.eviction_threshold[CPU]) == (1000, 6000)
    assert [node.sample(1) for _ in range(20)][-1].amounts[CPU] == 6000


def test_missing_or_stale_metrics_offer_nothing_and_are_no_ground_for_eviction(world):
    node = Metered(world)
    missing = node.standing()
    node.sample(1)
    world.wait(105)
    states = [(each.stale.reason, each.amounts[CPU], each.eviction_threshold) for each in (missing, node.standing())]
    assert states == [("MetricsMissing", 0, None), ("MetricsStale", 0, None)]


def test_use_that_wobbles_is_not_written_and_a_real_change_is(world):
    node, draw, writes = Metered(world), random.Random(1), []
    for step in range(200):
        amounts = node.sample((3 if step < 100 else 5) + draw.uniform(-0.2, 0.2)).amounts
        if amounts[CPU] != world.cache.nodes.records[Key("", "n1")].allocatable.get(CPU):
            world.change("Node", "n1", status={"allocatable": {name: str(n) for name, n in amounts.items()}})
            writes.append(step)
    assert writes == [0, 100]


def offering(world, count, **spec):
    for node in world.add_nodes(count, **{CPU: 9000, MEMORY: 12}):
        world.add(offer(node, "9", "12", **spec))


@pytest.mark.parametrize(
    ("name", "args", "score"),
    [
        ("LeastAllocated", {}, 26),
        ("MostAllocated", {}, 72),
        ("RequestedToCapacityRatio", {"shape": [[10, 3], [20, 4], [50, 7]]}, 70),
        ("BalancedAllocation", None, 88),
    ],
)
def test_scores_of_reclaimed_pods_match_katalysts(world, name, args, score):
    offering(world, 1)
    world.add(pod("old", limits={CPU: 5000, MEMORY: 5}, nodeName="n1"), pod("new", "a", limits={CPU: 3000, MEMORY: 3}))
    plugin = BUILT_IN[name].model_validate(
        {} if args is None else args | {"resources": {CPU: 30, MEMORY: 70, "cpu": 99}}
    )
    snapshot, new = world.cache.snapshot(), world.cache.pods.records[Key("test", "new")]
    assert plugin.score(snapshot, new, plugin.pre_score(snapshot, new), snapshot.nodes.everywhere()).tolist() == [score]


def test_reclaimed_members_have_a_strategy_of_their_own(world):
    offering(world, 2)
    profile = {"plugins": [{"name": "MostAllocated"}], "reclaimedPlugins": [{"name": "LeastAllocated"}]}
    world.configure(profiles=[{"name": "default"} | profile])
    world.add(pod_group("a", 4), *(pod(f"native-{n}", "a", cpu=1) for n in range(2)))
    world.add(*(pod(f"cheap-{n}", "a", limits={CPU: 1000}) for n in range(2)))
    nodes = world.nodes_of(world.plan()["a"])
    assert (nodes["native-0"] == nodes["native-1"], nodes["cheap-0"] == nodes["cheap-1"]) == (True, False)


def test_a_refusal_lists_each_short_resource_with_its_use_and_capacity(world):
    offering(world, 1)
    world.add(pod("old", limits={CPU: 5000, MEMORY: 5}, nodeName="n1"), *gang("a", 1, limits={CPU: 5000, MEMORY: 8}))
    message = world.plan()["a"].no_fit.message
    assert f"{CPU} (want 5000, at most 4000 free) with 5000 of 9000 used" in message
    assert f"{MEMORY} (want 8, at most 7 free) with 5 of 12 used" in message


def test_an_offers_taints_apply_to_reclaimed_pods_only(world):
    offering(world, 1, taints=[{"key": "noisy", "effect": "NoSchedule"}])
    world.add(*gang("native", 1, cpu=1), *gang("cheap", 1, limits={CPU: 1}))
    world.add(*gang("tolerant", 1, limits={CPU: 1}, tolerations=[{"key": "noisy", "operator": "Exists"}]))
    assert {name for name, each in world.plan().items() if each.assigned} == {"native", "tolerant"}


@pytest.mark.parametrize(
    ("cores", "gangs", "pods"),
    [
        (8, [], ["elastic-2"]),
        (6, ["small"], ["elastic-1", "elastic-2"]),
        (5, ["big"], ["elastic-2"]),
        (3, ["big", "small"], ["elastic-1", "elastic-2"]),
        (1, ["big", "elastic", "precious", "small"], []),
    ],
)
def test_shedding_takes_surplus_members_then_the_lowest_priority_and_no_more_than_it_must(world, cores, gangs, pods):
    offering(world, 1)
    for name, size, minimum, priority in (
        ("elastic", 3, 1, 1),
        ("small", 1, 1, 0),
        ("big", 3, 3, 0),
        ("precious", 2, 2, 2),
    ):
        world.add(
            *gang(
                name, size, minimum=minimum, limits={CPU: 1000}, priority=priority, group={"preemptible": name != "big"}
            )
        )
        world.start(name)
    world.cache.note_overdraft("n1", {CPU: cores * 1000 if cores > 1 else 0})
    world.plan()
    assert sorted(key.name for key in world.last_plan.revoked) == gangs
    assert sorted(each.name for each, _ in world.last_plan.shed) == pods


def test_a_guaranteed_pod_prefers_fewer_zones_and_the_policy_binds_no_other_pod(world):
    for node, free in zip(world.add_nodes(2), ((2, 2), (1, 4)), strict=True):
        world.add(offer(node, "0", numa=[{"id": n, "free": {"cpu": cpu}} for n, cpu in enumerate(free)]))
    policy = {"abreast.dev/numa-policy": "single-numa-node"}
    world.add(pod_group("a", 1), pod("a", "a", cpu=4) | GUARANTEED, *gang("burstable", 1, cpu=9, annotations=policy))
    assert list(world.plan()["a"].assigned.values()) == ["n2"]
    assert world.plan()["burstable"].assigned
