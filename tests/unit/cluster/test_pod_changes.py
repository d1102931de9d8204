"""What the webhook and the release do to a pod."""

import copy

import jsonpatch
import pytest

from abreast.api.objects import Key
from abreast.api.pod import parse_pod
from abreast.api.text import one_line
from abreast.gang import patches
from abreast.gang.admission import PodRefusedError, admit
from tests.builders import GATE, pod

RECLAIMED = {"abreast.dev/qos": "reclaimed"}
PREFERRED = {"preferredDuringSchedulingIgnoredDuringExecution": []}


def admitted(body):
    body = copy.deepcopy(body)
    admit(body)
    return body


@pytest.mark.parametrize("kind", [{}, {"restartPolicy": "Always"}], ids=["an init container", "a sidecar"])
def test_the_webhook_keeps_other_gates_and_is_idempotent(kind):
    body = pod("a", "a", labels=RECLAIMED, schedulingGates=[{"name": "other"}])
    body["spec"]["initContainers"] = [{"name": "init", "resources": {"requests": {"cpu": "500m"}}} | kind]
    once = admitted(body)

    assert once["spec"]["schedulingGates"] == [{"name": "other"}, {"name": GATE}]
    assert once["spec"]["initContainers"][0]["resources"] == {
        "requests": {"cpu": "0", "abreast.dev/reclaimed-millicpu": "500"},
        "limits": {"abreast.dev/reclaimed-millicpu": "500"},
    }
    assert admitted(once) == once


def test_a_reclaimed_container_without_a_memory_limit_gets_a_warning():
    assert admit(pod("a", cpu=1, limits={"memory": "1Gi"}, labels=RECLAIMED)) == []
    assert "main has no memory limit" in admit(pod("a", cpu=1, labels=RECLAIMED))[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": RECLAIMED, "resources": {"limits": {"cpu": "1"}}}, "can't have spec.resources"),
        ({"annotations": {"abreast.dev/numa-policy": "strict"}}, "must be 'single-numa-node', not 'strict'"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, cause):
    with pytest.raises(PodRefusedError, match=cause):
        admit(pod("a", "a", **options))


def test_the_webhook_leaves_other_pods_alone():
    assert (admit(pod("a")), admitted(pod("a"))) == ([], pod("a"))


def test_a_member_with_a_node_name_cannot_be_gated_and_is_told_so():
    (warning,) = admit(body := pod("a", "a", nodeName="n1"))
    assert body == pod("a", "a", nodeName="n1")
    assert "spec.nodeName" in warning


@pytest.mark.parametrize("size", ["0", "-1", "1.5", "", "1e3", "20001", "4 pods", "٤"])
def test_a_size_that_is_no_whole_number_is_refused(size):
    with pytest.raises(PodRefusedError, match="min-member must be a whole number"):
        admit(pod("a", "a", annotations={"abreast.dev/min-member": size}))


@pytest.mark.parametrize("affinity", [None, {}, {"podAffinity": PREFERRED}, {"nodeAffinity": PREFERRED}])
def test_the_release_adds_a_pin_and_keeps_the_rest_of_the_affinity(world, affinity):
    world.add(pod("a", "a", **({} if affinity is None else {"affinity": affinity})))
    patch = patches.release(world.cache.pods.records[Key("test", "a")], "n7")
    released = jsonpatch.apply_patch(world.objects["Pod", "a"], patch)

    assert (parse_pod(released).pin, parse_pod(released).gates) == ("n7", ())
    for kind, rules in (affinity or {}).items():
        assert released["spec"]["affinity"][kind].items() >= rules.items()


def test_users_text_stays_on_one_bounded_line():
    assert one_line("a\n\x1b[2Jb\u202e\tc") == "a [2Jb c"
    assert len(one_line("é" * 5000).encode()) <= 1024
