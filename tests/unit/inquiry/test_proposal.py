"""`init`, offline from a dump."""

from typing import NamedTuple

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from abreast.api.config import Config
from abreast.api.flavor import FlavorSpec
from abreast.api.model import check_strictly
from abreast.api.objects import is_name
from abreast.api.queue import QueueSpec
from abreast.cli import main
from abreast.inquiry.dump import Dump
from abreast.inquiry.flavor_names import flavor_names
from abreast.inquiry.proposal import split
from abreast.inquiry.scrub import scrubber
from abreast.sandbox.manifests import NodePool, node_pools
from tests.builders import GPU, flavor, queue
from tests.devices import DEVICES, device_class, gpus, resource_slice

PRODUCT = "nvidia.com/gpu.product"
GKE = "cloud.google.com/gke-accelerator"
TYPE = "node.kubernetes.io/instance-type"


class Printed(NamedTuple):
    flavors: dict
    queues: dict
    text: str
    errors: str

    def deserved(self, team):
        return {each["name"]: each.get("deserved") for each in self.queues[team]["flavors"]}


@pytest.fixture
def init(world, tmp_path):
    def run(*arguments, status=0):
        objects = {"Flavor": []}
        for (kind, _), body in world.objects.items():
            objects.setdefault(kind, []).append(scrubber(kind, [])(body))
        (tmp_path / "dump").write_bytes(Dump(world.now, "home", Config(), objects).to_bytes())
        result = CliRunner().invoke(
            main, ["init", *arguments, "--from", str(tmp_path / "dump")], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        specs = {"Flavor": {}, "Queue": {}}
        for each in yaml.safe_load_all(result.stdout):
            check_strictly({"Flavor": FlavorSpec, "Queue": QueueSpec}[each["kind"]], each["spec"])
            specs[each["kind"]][each["metadata"]["name"]] = each["spec"]
        return Printed(*specs.values(), result.stdout, result.stderr)

    return run


def taint(key, value="", effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


@pytest.mark.parametrize("dra", [False, True])
def test_three_teams_on_two_models_get_two_flavors_and_three_queues(world, init, dra):
    pools = [NodePool("NVIDIA-H100-80GB-HBM3", 4, 8), NodePool("Tesla-T4", 2, 5), NodePool("cpu", 2, 0)]
    world.add(*node_pools(pools, as_devices=dra))

    printed = init("a=2", "b", "c")
    assert printed.flavors == {
        "h100": {"nodeSelector": {PRODUCT: "NVIDIA-H100-80GB-HBM3"}},
        "t4": {"nodeSelector": {PRODUCT: "Tesla-T4"}},
    }
    assert [printed.deserved(team) for team in "abc"] == [
        {"h100": {GPU: h100}, "t4": {GPU: t4}} for h100, t4 in ((16, 5), (8, 3), (8, 2))
    ]
    assert (printed.queues["a"]["weight"], printed.errors) == (2, "")


@given(st.integers(0, 10_000), st.lists(st.integers(1, 10**6), min_size=1, max_size=9))
def test_shares_add_up_and_each_is_within_one_of_exact(total, weights):
    parts = split(total, dict(enumerate(weights)))
    assert sum(parts.values()) == total
    assert all(abs(parts[at] * sum(weights) - total * weight) < sum(weights) for at, weight in enumerate(weights))


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ("NVIDIA-A100-SXM4-40GB NVIDIA-A100-SXM4-80GB NVIDIA-L4", "a100-40gb a100-80gb l4"),
        ("NVIDIA-A100-80GB-PCIe NVIDIA-A100-SXM4-80GB", "a100-80gb-pcie a100-sxm4-80gb"),
        ("AMD_Instinct_MI300X_OAM NVIDIA-GeForce-RTX-4090 nvidia-tesla-v100", "mi300x rtx-4090 v100"),
        ("Tesla-T4 Tesla-T4-SHARED", "t4 t4-shared"),
        ("H100 h100 nvidia", "h100 h100-2 nvidia"),
    ],
)
def test_a_name_is_as_short_as_stays_clear(values, names):
    assert flavor_names([(each, True) for each in values.split()], ()) == names.split()


@given(st.lists(st.tuples(st.text("aA1-_.2", max_size=63), st.booleans()), max_size=8))
def test_names_are_valid_and_unique(values):
    names = flavor_names(values, {"a"})
    assert all(map(is_name, names))
    assert len({*names, "a"}) == len(values) + 1


def test_each_vendor_is_told_apart_by_its_own_label_and_the_rest_by_instance_type(world, init):
    world.add_nodes(1, gpu=8, labels={GKE: "nvidia-l4", PRODUCT: "NVIDIA-L4", TYPE: "g2"})
    world.add_nodes(1, gpu=8, labels={GKE: "nvidia-l4", TYPE: "g2"})
    world.add_nodes(1, labels={"cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice"}, **{"google.com/tpu": 4})
    world.add_nodes(1, labels={"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"}, **{"amd.com/gpu": 8})
    world.add_nodes(1, gpu=1, labels={TYPE: "Standard_NC24ads_A100_v4"})
    world.add_nodes(1, labels={TYPE: "m5.large"})

    assert list(init("a").deserved("a").items()) == [
        ("l4", {GPU: 16}),
        ("mi300x", {"amd.com/gpu": 8}),
        ("tpu-v6e", {"google.com/tpu": 4}),
        ("nc24ads-a100-v4", {GPU: 1}),
    ]


def test_another_label_can_be_named(world, init):
    world.add_nodes(1, gpu=8, labels={PRODUCT: "H100", "example.com/pool": "y"})

    assert "example.com/pool: 'y'" in init("a", "--label", "example.com/pool").text  # or kubectl would read true
    assert "did you mean example.com/pool?" in init("a", "--label", "example.com/pol", status=1).errors


def test_only_lasting_taints_that_all_its_nodes_have_are_tolerated(world, init):
    passing = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unschedulable", "ToBeDeletedByClusterAutoscaler"]
    shared = [taint(GPU, "present"), taint("dedicated"), taint("soft", effect="PreferNoSchedule")]
    shared += map(taint, [*passing, "karpenter.sh/disrupted"])
    world.add_nodes(1, gpu=8, labels={PRODUCT: "H100"}, taints=shared)
    world.add_nodes(1, gpu=8, labels={PRODUCT: "H100"}, taints=[*shared, taint("repair")])

    printed = init("a")
    assert printed.flavors["h100"]["tolerations"] == [
        {"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"},
        {"key": GPU, "operator": "Equal", "value": "present", "effect": "NoSchedule"},
    ]
    (warning,) = printed.errors.splitlines()
    assert "does not tolerate repair:NoSchedule, which is on 1 of its 2 nodes" in warning


def test_flavors_that_exist_are_reused_and_replaced_queues_are_named(world, init):
    world.add_nodes(1, gpu=8, labels={PRODUCT: "H100", "model": "fast"})
    world.add_nodes(1, gpu=4, labels={PRODUCT: "NVIDIA-A100-40GB"})
    world.add(flavor("fast"), flavor("a100"), queue("a"), queue("old"))

    printed = init("a", "b")
    assert list(printed.flavors) == ["a100-40gb"]
    assert printed.deserved("b") == {"fast": {GPU: 4}, "a100-40gb": {GPU: 2}, "a100": None}
    assert "would replace 1 Queue: a." in printed.errors
    assert "stay as they are: old." in printed.errors


def test_nodes_are_left_out_if_they_lack_the_label_or_their_flavor_would_overlap(world, init):
    world.add_nodes(1, gpu=8, labels={PRODUCT: "H100", TYPE: "p5"})
    world.add_nodes(1, gpu=8, labels={TYPE: "p5"})
    world.add_nodes(1, gpu=8)

    printed = init("a")
    assert printed.deserved("a") == {"h100": {GPU: 8}}
    assert "2 nodes with accelerators get no Flavor" in printed.errors
    assert "n2, n3" in printed.errors


def test_devices_count_under_their_class_unless_they_are_no_accelerators(world, init):
    world.add_nodes(1, labels={PRODUCT: "H100"})
    world.add(device_class(), device_class("rdma"), resource_slice("n1", gpus(1)))

    printed = init("a", "b")
    assert [printed.deserved(team) for team in "ab"] == [{"h100": {DEVICES: 1}}, {"h100": {DEVICES: 0}}]
    assert "so b can only borrow" in printed.errors


@pytest.mark.parametrize(
    ("count", "gpu", "cause"), [(0, 0, "has no nodes"), (2, 0, "no node has a GPU"), (2, 8, "get no Flavor")]
)
def test_without_flavors_the_queues_share_by_weight(world, init, count, gpu, cause):
    world.add_nodes(count, gpu=gpu)

    printed = init("a=3", "b")
    assert (printed.flavors, printed.queues) == ({}, {"a": {"weight": 3}, "b": {"weight": 1}})
    assert cause in printed.errors


@pytest.mark.parametrize(
    ("teams", "cause"),
    [
        ("", "Missing argument"),
        ("Research", "'Research' can't name a Queue"),
        ("=2", "'' can't name a Queue"),
        ("a" * 64, "at most 63"),
        ("a b a=2", "the team a is given twice"),
        *((f"a={each}", f"the weight of a is '{each}'") for each in ("", "0", "-1", "1.5", "1000001", "²")),
    ],
)
def test_a_bad_team_is_refused_with_the_cause(init, teams, cause):
    assert cause in init(*teams.split(), status=2).errors
