"""kubectl abreast init, as an administrator runs it on a new cluster."""

import subprocess

from tests.builders import GPU, gang
from tests.e2e.api import eventually
from tests.e2e.cluster import condition_of

PRODUCT = "nvidia.com/gpu.product"


def test_what_init_prints_applies_and_gangs_run_in_it(cluster, environment, request):
    def kubectl(*words):
        return subprocess.run(["kubectl", *words], env=environment, capture_output=True, text=True, check=True)

    taint = {"key": GPU, "value": "present", "effect": "NoSchedule"}
    h100 = cluster.add_nodes(2, gpu=8, labels={PRODUCT: "NVIDIA-H100-80GB-HBM3"}, taints=[taint])
    a100 = cluster.add_nodes(1, gpu=8, labels={PRODUCT: "NVIDIA-A100-SXM4-80GB"})
    plain = cluster.add_nodes(1)
    assert kubectl("__complete", "abreast", "init", "--label", "nvidia").stdout.split()[:-1] == [PRODUCT]

    first = kubectl("abreast", "init", "research=3", "y")
    assert (first.stderr, cluster.list("Flavor")) == ("", [])
    request.addfinalizer(lambda: cluster.kubectl("delete", "--ignore-not-found", "-f", "-", stdin=first.stdout))
    cluster.kubectl("apply", "-f", "-", stdin=first.stdout)
    for kind, name in (("Flavor", "h100"), ("Flavor", "a100"), ("Queue", "research"), ("Queue", "y")):
        eventually(lambda kind=kind, name=name: condition_of(cluster.get(kind, name), "Valid").get("status") == "True")

    cluster.submit(gang("big", 2, gpu=8, group={"queue": "research"})).wait_for_nodes(*h100)
    cluster.submit(gang("next", 1, gpu=8, group={"queue": "y"})).wait_for_nodes(*a100)
    cluster.submit(gang("no-gpu", 1, cpu=1, group={"queue": "y"})).wait_for_nodes(*plain)

    again = kubectl("abreast", "init", "research=3", "y")
    assert "kind: Flavor" not in again.stdout
    assert "would replace 2 Queues: research, y" in again.stderr
    assert cluster.kubectl("apply", "-f", "-", stdin=again.stdout).count("unchanged") == 2
