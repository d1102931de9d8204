"""A capability holds while victims are still terminating."""

from tests.builders import GPU, queue
from tests.timed import running, slow_to_stop, submit


def test_a_victim_s_pods_count_against_the_capability_while_it_preempts_another(cluster):
    cluster.add_nodes(4, gpu=8)
    cluster.own(queue("default", capability={GPU: 16}))
    classes = {value: cluster.priority_class(value) for value in (1, 2)}
    low = running(cluster, "low", group={"minRuntimeSeconds": 10}, **slow_to_stop(60))
    running(cluster, "middle", priorityClassName=classes[1], **slow_to_stop(60))
    high = submit(cluster, "high", priorityClassName=classes[2])
    cluster.wait(30)
    assert low.status["stops"][-1]["forGang"] == "test/middle"
    assert high.nodes == []
    cluster.wait(60)
    high.wait_until("Running")
