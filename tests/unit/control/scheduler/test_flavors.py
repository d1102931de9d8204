"""Flavors, through the whole control loop."""

import pytest
from prometheus_client import REGISTRY

from tests.builders import GPU, QUEUE, flavor, gang, job, job_gang, pod, pod_group, queue, template
from tests.e2e.api import eventually
from tests.e2e.cluster import condition_of
from tests.workloads import SPEC

MODELS = ("h100", "a100")
TAINT = {"key": "gpu", "effect": "NoSchedule"}


def two_models(cluster, nodes=3):
    for model in MODELS:
        cluster.add_nodes(nodes, gpu=8, labels={"model": model})
        cluster.own(flavor(model))


def in_each(**amounts):
    return [{"name": model} | {field: {GPU: n} for field, n in amounts.items()} for model in MODELS]


def submit(cluster, name, team="default", size=1, **group):
    return cluster.submit(job_gang(name, size, gpu=8, group={"queue": team} | group))


def run(cluster, name, team="default", size=1, **group):
    started = submit(cluster, name, team, size, **group)
    started.wait_until("Running")
    return started


def by_flavor(cluster, name, field):
    listed = cluster.get("Queue", name)["status"]["flavors"]
    return {each["name"]: int(each.get(field, {}).get(GPU, 0)) for each in listed}


@pytest.mark.both_ways
@pytest.mark.parametrize("model", MODELS)
def test_three_teams_on_two_models_fall_back_borrow_and_reclaim_in_each(cluster, model):
    two_models(cluster)
    for team in ("vision", "speech", "robots"):
        cluster.own(queue(team, flavors=in_each(deserved=8)))
    borrowers = [run(cluster, f"vision-{n}", "vision") for n in range(6)]
    assert [each.status["flavor"] for each in borrowers] == ["h100"] * 3 + ["a100"] * 3

    for team in ("speech", "robots"):
        assert run(cluster, team, team, flavors=[model]).status["flavor"] == model
    eventually(lambda: by_flavor(cluster, "vision", "allocated") == dict.fromkeys(MODELS, 24) | {model: 8})

    greedy = submit(cluster, "greedy", "speech", flavors=[model])
    cluster.wait(60)
    assert greedy.status["phase"] == "Waiting"
    assert by_flavor(cluster, "vision", "allocated")[model] == 8


def test_a_free_second_choice_comes_before_evicting_in_the_first(cluster):
    two_models(cluster, 1)
    low = run(cluster, "low", flavors=["h100"])
    urgent = {"priorityClassName": cluster.priority_class(100), "group": {"flavors": list(MODELS)}}
    assert cluster.submit(job_gang("high", 1, gpu=8, **urgent)).wait_until("Running")["flavor"] == "a100"
    assert low.nodes == ["n1"]
    assert cluster.submit(job_gang("higher", 1, gpu=8, **urgent)).wait_until("Running")["flavor"] == "h100"


def test_a_guarantee_of_one_model_is_not_met_by_idle_nodes_of_another(cluster):
    two_models(cluster, 2)
    cluster.own(queue("owner", flavors=[{"name": "h100", "guarantee": {GPU: 16}}]))
    submit(cluster, "picky", flavors=["h100"]).wait_until("Waiting", "guarantee")
    assert run(cluster, "easy").status["flavor"] == "a100"
    run(cluster, "owners", "owner", 2)


def test_a_guarantee_of_a_queue_with_a_node_selector_is_of_those_nodes(cluster):
    for model in MODELS:
        cluster.add_nodes(2, gpu=8, labels={"model": model})
    cluster.own(queue("owner", nodeSelector={"model": "h100"}, guarantee={GPU: 16}))
    assert run(cluster, "a", size=2).nodes == ["n3", "n4"]
    submit(cluster, "b").wait_until("Waiting", "guarantee")
    run(cluster, "owners", "owner", 2)


def test_equal_queues_under_a_pool_divide_what_its_nodes_have(cluster):
    cluster.add_nodes(8, gpu=8, labels={"model": "h100"})
    cluster.add_nodes(6, gpu=8, labels={"model": "a100"})
    cluster.own(queue("pool", nodeSelector={"model": "h100"}))
    for team in "ab":
        cluster.own(queue(team, parent="pool"))
        for number in range(8):
            submit(cluster, f"{team}{number}", team)
        cluster.wait(30)
    eventually(lambda: [cluster.get("Queue", team)["status"]["allocated"][GPU] for team in "ab"] == ["32", "32"])


def test_weights_divide_each_flavor_down_the_tree_and_shares_shrink_with_a_cordon(cluster):
    two_models(cluster, 4)
    cluster.own(queue("lab", flavors=[{"name": "a100"}]))
    cluster.own(queue("a", parent="lab", weight=3))
    cluster.own(queue("b", parent="lab"))
    cluster.patch(
        "Node", "n8", {"spec": {"taints": [{"key": "node.kubernetes.io/unschedulable"} | {"effect": "NoSchedule"}]}}
    )
    gangs = [submit(cluster, f"{team}{number}", team) for number in range(4) for team in "ab"]
    eventually(lambda: [by_flavor(cluster, team, "deserved") for team in "ab"] == [{"a100": 18}, {"a100": 6}])

    cluster.taint("n8", None)
    eventually(lambda: [by_flavor(cluster, team, "allocated") for team in "ab"] == [{"a100": 24}, {"a100": 8}])
    assert {each.status.get("flavor") for each in gangs} == {"a100", None}
    labels = {"queue": "a", "flavor": "a100", "resource": GPU}
    assert REGISTRY.get_sample_value("abreast_queue_flavor_allocated", labels) == 24
    eventually(lambda: cluster.get("Flavor", "a100")["status"]["allocated"][GPU] == "32")


def test_a_capability_holds_in_its_flavor_and_the_total_over_all(cluster):
    two_models(cluster)
    cluster.own(queue("q", capability={GPU: 24}, flavors=[{"name": "h100", "capability": {GPU: 8}}, {"name": "a100"}]))
    assert [run(cluster, name, "q").status["flavor"] for name in "abc"] == ["h100", "a100", "a100"]
    submit(cluster, "d", "q").wait_until("Waiting", "capability of 24")


def test_a_gang_is_never_split_over_models_and_its_message_says_what_each_lacks(cluster):
    two_models(cluster, 2)
    run(cluster, "old", flavors=["h100"])
    message = submit(cluster, "big", size=3).wait_until("Waiting", "on h100: 1 of 3 members fit")["message"]
    assert "on a100: 2 of 3 members fit" in message
    assert cluster.gang("big").gated == 3

    cluster.add_nodes(1, gpu=8, labels={"model": "h100"})
    cluster.gang("big").wait_until("Waiting", "at most 0 free) | it can never start on a100")


@pytest.mark.both_ways
def test_members_get_the_tolerations_of_their_flavor_and_of_no_other(cluster):
    cluster.add_nodes(1, gpu=8, labels={"model": "h100"}, taints=[TAINT])
    cluster.add_nodes(1, gpu=8, labels={"model": "a100"})
    cluster.own(flavor("h100", tolerations=[{"key": "gpu", "operator": "Exists"}]))
    cluster.own(flavor("a100"))
    first, second = (run(cluster, name, flavors=list(MODELS)).pods[0]["spec"] for name in "ab")
    assert [each["key"] for each in first["tolerations"]] == ["gpu"]
    assert (second["nodeName"], second.get("tolerations")) == ("n2", None)


def test_a_launcher_takes_a_cpu_node_while_its_workers_take_their_flavor(cluster):
    two_models(cluster, 1)
    cluster.add_nodes(1)
    cluster.own(queue("q", flavors=[{"name": "a100"}]))
    eventually(lambda: cluster.get("Queue", "q")["status"])
    a = cluster.submit([pod_group("a", 2, queue="q"), pod("launcher", "a", cpu=1), pod("worker", "a", gpu=8)])
    assert (a.wait_until("Running")["flavor"], a.nodes) == ("a100", ["n2", "n3"])


def test_a_replacement_stays_in_its_gangs_flavor(cluster):
    two_models(cluster, 2)
    old = run(cluster, "old", size=2, flavors=["h100"])
    a = run(cluster, "a", size=2, flavors=list(MODELS))
    old.finish()
    cluster.taint("n4")
    cluster.evict(next(each["metadata"]["name"] for each in a.pods if each["spec"]["nodeName"] == "n4"))
    cluster.wait(10)
    assert (a.nodes, a.gated) == (["n3"], 1)


def test_a_workload_names_its_flavors_in_the_spec_annotation(cluster):
    two_models(cluster, 2)
    workload = job("a", 2, template(gpu=8))
    workload["metadata"] |= {"labels": {QUEUE: "default"}, "annotations": {SPEC: "flavors: [h100]"}}
    cluster.create(workload)
    assert cluster.gang("job-a").wait_until("Running")["flavor"] == "h100"


def test_a_gang_waits_for_a_flavor_that_is_missing_or_not_its_queues(cluster):
    two_models(cluster, 1)
    cluster.own(queue("q", flavors=[{"name": "h100"}]))
    submit(cluster, "a", "q", flavors=["a100"]).wait_until("Waiting", "the queue q lists h100")
    b = submit(cluster, "b", flavors=["a1000"])
    b.wait_until("Waiting", "there is no Flavor a1000; the cluster has a100, h100")
    cluster.add_nodes(1, gpu=8, labels={"model": "a1000"})
    cluster.own(flavor("a1000"))
    b.wait_until("Running")


def test_flavors_that_overlap_or_select_nothing_say_so(cluster):
    two_models(cluster, 1)
    cluster.own(flavor("big", nodeSelector={"model": "h100"}))
    cluster.own(flavor("h10"))
    cluster.own(queue("q", flavors=[{"name": "h200"}]))

    def problem(kind, name):
        return eventually(lambda: condition_of(cluster.get(kind, name), "Valid")["message"])

    assert all(
        "the flavor big, as the first by name, gets 1 node" in problem("Flavor", name) for name in ("big", "h100")
    )
    assert [cluster.get("Flavor", name)["status"].get("nodes", 0) for name in ("big", "h100")] == [1, 0]
    assert problem("Flavor", "h10") == "no node has the label model=h10; did you mean h100?"
    assert "there is no Flavor h200" in problem("Queue", "q")


def test_no_edit_of_a_flavor_or_a_nodes_label_stops_a_gang_and_its_charge_follows_its_node(cluster):
    two_models(cluster, 1)
    cluster.own(queue("q", flavors=in_each(capability=8)))
    a = run(cluster, "a", "q")
    pods = a.names
    cluster.patch("Node", "n1", {"metadata": {"labels": {"model": "a100"}}})
    eventually(lambda: by_flavor(cluster, "q", "allocated") == {"h100": 0, "a100": 8})
    submit(cluster, "b", "q").wait_until("Waiting", "capability")
    cluster.delete("Flavor")
    cluster.wait(60)
    assert (a.status["phase"], a.names) == ("Running", pods)
    assert cluster.get("Queue", "q")["status"]["allocated"][GPU] == "8"


def test_a_big_gang_drains_one_flavor_and_leaves_the_other_to_small_ones(cluster):
    two_models(cluster, 2)
    old = [run(cluster, model, flavors=[model]) for model in MODELS]
    big = cluster.submit(gang("big", 2, gpu=8, group={"flavors": list(MODELS)}))
    eventually(lambda: big.holds == ["n1", "n2"])
    assert run(cluster, "small").status["flavor"] == "a100"
    old[0].finish()
    big.wait_for_nodes("n1", "n2")


def test_a_running_gang_cannot_leave_its_queues_flavors_by_naming_a_missing_one(cluster):
    two_models(cluster, 1)
    cluster.add_nodes(3, gpu=8)
    cluster.own(queue("q", flavors=[{"name": "h100", "capability": {GPU: 8}}]))
    a = cluster.submit([pod_group("a", 1, queue="q"), pod("launcher", "a", cpu=1)])
    a.wait_until("Running")
    a.edit(flavors=["typo"])
    for number in range(3):
        cluster.create(pod(f"w{number}", "a", gpu=8))
    cluster.wait(60)
    assert a.gated == 3


def test_an_elastic_gang_does_not_grow_in_a_flavor_that_its_queue_has_dropped(cluster):
    two_models(cluster, 3)
    cluster.own(queue("q", flavors=[{"name": "h100", "capability": {GPU: 8}}]))
    a = cluster.submit(gang("a", 3, minimum=1, gpu=8, group={"queue": "q"}))
    a.wait_until("Running")
    assert len(a.nodes) == 1
    cluster.patch("Queue", "q", {"spec": {"flavors": [{"name": "a100", "capability": {GPU: 8}}]}})
    cluster.wait(60)
    assert len([each for each in a.nodes if each in ("n1", "n2", "n3")]) == 1


def test_a_total_guarantee_is_not_met_by_a_flavor_that_the_queue_may_not_use(cluster):
    two_models(cluster, 1)
    cluster.add_nodes(2, gpu=8, labels={"model": "t4"})
    cluster.own(flavor("t4"))
    cluster.own(queue("owner", guarantee={GPU: 16}, flavors=[{"name": "h100"}, {"name": "a100"}]))
    others = [submit(cluster, name) for name in "ab"]
    cluster.wait(30)
    assert [each.status.get("flavor") for each in others] == ["t4", "t4"]


def test_a_total_guarantee_is_not_met_by_what_another_queue_is_guaranteed_in_a_flavor(cluster):
    two_models(cluster, 1)
    cluster.own(queue("x", flavors=[{"name": "h100", "guarantee": {GPU: 8}}, {"name": "a100"}]))
    cluster.own(queue("y", guarantee={GPU: 8}))
    other = submit(cluster, "other", minRuntimeSeconds=600)
    cluster.wait(30)
    assert other.status["phase"] == "Waiting"


def test_a_launcher_does_not_keep_its_workers_from_a_late_flavor(cluster):
    for model in ("cpu-a", "cpu-b"):
        cluster.add_nodes(1, cpu=4, labels={"model": model})
        cluster.own(flavor(model))
    for model in ("g1", "g2", "g3", "g4"):
        cluster.add_nodes(2 if model == "g4" else 1, gpu=8, cpu=8, labels={"model": model})
        cluster.own(flavor(model))
    cluster.create(pod("plain", cpu=4, nodeName="n1"))
    workers = [pod(f"w{n}", "a", gpu=8, cpu=8) for n in range(2)]
    a = cluster.submit([pod_group("a", 3), pod("launcher", "a", cpu=1), *workers])
    cluster.wait(30)
    assert a.status["phase"] == "Running", a.status["message"]


def test_a_queue_gets_what_it_deserves_in_a_flavor_from_gangs_that_are_not_preemptible(cluster):
    two_models(cluster, 1)
    cluster.own(queue("x", deserved={GPU: 8}))
    cluster.own(queue("y", flavors=[{"name": "a100", "deserved": {GPU: 8}}]))
    run(cluster, "x", "x", preemptible=False)
    y = submit(cluster, "y", "y")
    cluster.wait(30)
    assert y.status["phase"] == "Running", y.status["message"]


def test_a_queue_within_its_stated_deserved_loses_nothing_to_one_that_states_none(cluster):
    for model in ("h100", "a100"):
        cluster.add_nodes(2, gpu=8, labels={"model": model})
    cluster.own(queue("x", deserved={GPU: 16}))
    cluster.own(queue("y", nodeSelector={"model": "h100"}))
    x = cluster.submit(job_gang("x", 2, gpu=8, nodeSelector={"model": "h100"}, group={"queue": "x"}))
    x.wait_until("Running")
    submit(cluster, "y", "y")
    cluster.wait(30)
    assert x.status["phase"] == "Running", x.events


def test_a_queue_that_lists_a_flavor_without_gpus_keeps_its_gangs_there(cluster):
    cluster.add_nodes(1, cpu=8)
    cluster.add_nodes(1, cpu=8, labels={"model": "spot"})
    cluster.own(flavor("spot"))
    cluster.own(queue("q", flavors=[{"name": "spot"}]))
    cluster.submit(gang("a", 1, cpu=8, group={"queue": "q"})).wait_for_nodes("n2")
    cluster.submit(gang("b", 1, cpu=8, group={"queue": "q"})).wait_until("Waiting", "on spot")


def test_a_lost_member_is_replaced_in_a_flavor_that_its_queue_has_dropped(cluster):
    two_models(cluster, 2)
    cluster.own(queue("q", flavors=[{"name": "h100"}]))
    a = run(cluster, "a", "q", 2)
    cluster.patch("Queue", "q", {"spec": {"flavors": [{"name": "a100"}]}})
    cluster.evict(lost := a.names[0])
    eventually(lambda: lost not in a.names and a.nodes == ["n1", "n2"])
