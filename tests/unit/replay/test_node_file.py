"""`simulate --node-file`."""

import json

import pytest
import yaml
from click.testing import CliRunner

from abreast.cli import main
from abreast.sandbox.manifests import NodePool, gpu_nodes, node, node_pools
from tests.builders import GPU, flavor, queue

HEADER = "submission_time,duration,num_gpu,queue,flavors"


def nodes(*sizes, model="h100", resource=GPU):
    return [node(f"{model}-{at}", {resource: str(size)}, {"model": model}) for at, size in enumerate(sizes)]


TWO_MODELS = [*nodes(8), *nodes(4, 4, model="a100"), flavor("h100"), flavor("a100")]


@pytest.fixture
def simulate(tmp_path):
    def run(objects, rows, *flags, status=0, write=yaml.safe_dump_all):
        (tmp_path / "trace.csv").write_text("\n".join([HEADER, *rows.split()]))
        if objects is not None:
            (tmp_path / "nodes").write_text(write([{"apiVersion": "abreast.dev/v1alpha1"} | each for each in objects]))
            flags += ("--node-file", str(tmp_path / "nodes"))
        result = CliRunner().invoke(main, ["simulate", str(tmp_path / "trace.csv"), *flags], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) | {"errors": result.stderr} if "--json" in flags else result.output

    return run


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


@pytest.mark.parametrize("write", [yaml.safe_dump_all, as_list])
@pytest.mark.parametrize("dra", [False, True])
def test_a_file_of_equal_nodes_gives_what_the_flags_do(simulate, write, dra):
    rows, objects = "0,7200,8,a,  0,3600,16,b, 0,3600,3,a,", node_pools([NodePool("H100", 2, 8)], as_devices=dra)
    assert simulate(objects, rows, "--json", write=write) == simulate(None, rows, "--json", "--nodes", "2")


@pytest.mark.parametrize(("sizes", "gpus"), [((8, 4, 4), 16), ((8, 8, 6), 22), ((8, 6, 4), 18), ((8, 0, 1), 9)])
def test_a_job_can_fill_unequal_nodes(simulate, sizes, gpus):
    result = simulate(nodes(*sizes), f"0,3600,{gpus} 0,3600,{gpus}", "--json")
    assert (result["never_started"], result["utilisation"], result["worst_multi_node_wait_hours"]) == (0, 1, 1)


def test_utilisation_is_of_the_gpus_that_are_in_service(simulate):
    tainted, cordoned, small = nodes(8, 8, 2)
    tainted["spec"], cordoned["spec"] = {"taints": [{"key": GPU, "effect": "NoSchedule"}]}, {"unschedulable": True}
    del small["status"]["allocatable"]

    result = simulate([tainted, cordoned, small, *nodes(4, model="amd", resource="amd.com/gpu")], "0,60,8", "--json")
    assert result["utilisation"] == 0.8
    assert [line.rpartition(": ")[2] for line in result["errors"].splitlines()] == ["h100-1", "amd-0"]


def test_a_job_keeps_to_its_flavors_and_falls_back_in_their_order(simulate):
    rows = "0,3600,8,,h100 0,3600,8,,H100 0,3600,4,,h100|a100"
    result = simulate(TWO_MODELS, rows, "--json")

    assert result["worst_wait_hours"] == 1
    assert result["by_flavor"] == [
        {"flavor": "a100", "gpus": 8, "jobs": 1, "utilisation": 0.25},
        {"flavor": "h100", "gpus": 8, "jobs": 2, "utilisation": 1},
    ]
    assert "a100, 8 GPUs 25.0% 25.0%" in " ".join(simulate(TWO_MODELS, rows, "--versus-fifo").split())
    assert simulate(None, rows, "--json", "--nodes", "3")["worst_wait_hours"] == 0


def test_a_queue_takes_back_what_it_deserves_of_a_flavor(simulate):
    owner = queue("a", flavors=[{"name": "a100", "deserved": {GPU: 8}}], namespaceSelector={"matchLabels": {"x": "y"}})
    result = simulate([*TWO_MODELS, owner], "0,36000,8,b,a100 7200,3600,8,a,", "--json")

    assert (result["evictions"], result["worst_wait_hours"]) == (1, 3)
    assert "get the weight 1 and no limits: b" in result["errors"]


def test_a_job_that_can_never_start_is_explained_and_blocks_nobody(simulate):
    limited = queue("a", flavors=[{"name": "h100", "capability": {GPU: 4}}])
    result = simulate([*TWO_MODELS, limited], "0,60,1,a,a100 0,60,8,a, 0,60,12 0,60,4,a,", "--json")

    assert (result["never_started"], result["worst_wait_hours"]) == (3, 0)
    assert "3, the first at line 2 (FlavorNotAllowed)" in result["errors"]
    assert "(NeverFits): it needs more GPUs" in simulate(TWO_MODELS, "0,60,12")


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([flavor("h100")], "has no Nodes, only Flavor"),
        (gpu_nodes(1, 0), "has GPUs in its status.allocatable"),
        ([*nodes(8), nodes(8, 8)[1] | {"kind": "NODE"}], "'v1 NODE' is none of v1 Node"),
        (nodes(8) * 2, "given twice"),
        (nodes("many"), "'many' is not a quantity"),
        (nodes(8, model=4090), "the label model needs quotes"),
        ([*nodes(8), queue("a", wieght=2)], "did you mean weight?"),
        ([*nodes(8), flavor("h100s")], "has no Flavor h100; did you mean h100s?"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(simulate, objects, cause):
    assert cause in simulate(objects, "0,1,1,,h100", status=1)


def test_the_cluster_is_given_in_exactly_one_way(simulate):
    assert "--nodes or with --node-file" in simulate(None, "0,1,1", status=2)
    assert "takes the place of" in simulate(nodes(8), "0,1,1", "--gpus-per-node", "8", status=2)
