import pytest
from click.testing import CliRunner

from abreast.cli import main
from abreast.inquiry.accelerators import accelerators_on, nodes_of
from abreast.sandbox.manifests import GPU, MODEL_LABEL, NodePool, node_pools


@pytest.mark.parametrize("as_devices", [False, True])
def test_each_pool_has_its_model_and_its_gpus(world, as_devices):
    world.add(*node_pools([NodePool("H100", 2, 8), NodePool("T4", 1, 1), NodePool("cpu", 1, 0)], as_devices=as_devices))

    nodes = nodes_of(world.cache)
    assert [(node.name, node.labels.get(MODEL_LABEL), accelerators_on(node)) for node in nodes] == [
        ("cpu-1", None, {}),
        ("h100-1", "H100", {GPU: 8}),
        ("h100-2", "H100", {GPU: 8}),
        ("t4-1", "T4", {GPU: 1}),
    ]
    assert {GPU in node.served for node in nodes[1:]} == {as_devices}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--pool H100=4", "is not MODEL=NODESxGPUS"),
        ("--pool a..b=1x1", "can't begin the name of a Node"),
        ("--pool H100=1x8 --pool h100=1x4", "two pools are named h100"),
        ("--pool H100=1x129 --dra", "at most 128 GPUs"),
    ],
)
def test_a_bad_pool_is_refused_before_anything_starts(flags, cause):
    result = CliRunner().invoke(main, ["sandbox", *flags.split()])
    assert (result.exit_code, cause in result.stderr) == (2, True), result.output
