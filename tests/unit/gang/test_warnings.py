"""Nothing is ignored in silence."""

import pytest

from abreast.adapters.volcano import Queues
from abreast.api.foreign import parse_foreign
from abreast.gang.admission import admit
from abreast.inquiry.node_map import node_map
from tests.builders import GPU, QUEUE, gang, job, pod, pod_group, template


@pytest.mark.parametrize(
    ("part", "key", "warning"),
    [
        (
            "annotations",
            "abreast.dev/preemptible",
            "; set spec.preemptible in the PodGroup, or preemptible in the annotation abreast.dev/spec",
        ),
        (
            "labels",
            "abreast.dev/max-runtime-seconds",
            "; set spec.maxRuntimeSeconds in the PodGroup, or maxRuntimeSeconds in the annotation abreast.dev/spec",
        ),
        ("labels", "abreast.dev/podgroup", "; did you mean abreast.dev/pod-group?"),
        ("labels", "abreast.io/queue", "; did you mean abreast.dev/queue?"),
        ("labels", "abrest.dev/queue", "; did you mean abreast.dev/queue?"),
        ("labels", "abreast/queue", "; did you mean abreast.dev/queue?"),
        ("labels", "scheduling.abreast.dev/queue", "; did you mean abreast.dev/queue?"),
        ("labels", "abreast.dev/min-member", " here; it belongs among the annotations of the pods, in their template"),
        ("annotations", "abreast.dev/queue", " here; it belongs among the labels of the pods, in their template"),
        ("labels", "abreast.dev/revocable-zone", " here; it belongs among the labels of a Node"),
        ("labels", "abreast.dev/zzz", ""),
    ],
)
def test_the_webhook_warns_of_a_key_that_would_be_ignored(part, key, warning):
    assert admit(pod("a", "a", **{part: {key: "1"}})) == [f"Abreast ignores the {part[:-1]} {key}{warning}"]


def test_it_warns_of_a_size_on_a_pod_that_is_in_no_gang():
    (warning,) = admit(pod("a", annotations={"abreast.dev/min-member": "2"}))
    assert warning.endswith("min-member on a pod that is in no gang; add the label abreast.dev/queue")


def labelled(body, **labels):
    body["metadata"]["labels"] = {f"abreast.dev/{key}": value for key, value in labels.items()}
    return body


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (labelled(job("a", 1, template()), role="q"), "among the labels of the pods, in their template"),
        (labelled(job("a", 1, template(labels={QUEUE: "other"})), queue="q"), "since its pod template has its own"),
        (labelled(job("a", 1, template(), suspend=True), queue="q"), None),
        (labelled(job("a", 1, template(labels={QUEUE: "q"})), queue="q"), None),
        (job("a", 1, template(labels={"abreast.dev/qeue": "q"})), "did you mean abreast.dev/queue?"),
        (labelled(pod_group("a", 1), queue="q"), "set spec.queue in the PodGroup"),
        (labelled(pod_group("a", 1, queue="q"), queue="q"), None),
        (labelled({"kind": "Namespace", "metadata": {"name": "a"}}, queues="q"), "did you mean abreast.dev/queue?"),
        (labelled({"kind": "Namespace", "metadata": {"name": "a"}}, queue="q"), None),
    ],
)
def test_the_operator_finds_such_keys_on_what_it_watches(world, body, words):
    world.add(body)
    found = [each for messages in world.store(body["kind"]).mistakes.values() for each in messages]
    assert [each.endswith(words) for each in found] == ([True] if words else [])


def test_a_resource_that_no_node_has_gets_the_nearest_name(world):
    world.add_nodes(1, gpu=8)
    world.add(*gang("a", 1, limits={"nvidia.com/gpus": 1}))
    assert f"did you mean {GPU}?" in world.record("a").message


@pytest.mark.parametrize(
    ("spec", "annotations", "ignored"),
    [
        ({"dequeueStrategy": "traverse"}, {}, []),
        ({"dequeueStrategy": "fifo"}, {}, ["spec.dequeueStrategy"]),
        ({}, {"volcano.sh/hierarchy": "root/a"}, ["the annotation volcano.sh/hierarchy"]),
    ],
)
def test_of_a_volcano_queue_only_what_its_user_set_is_reported(spec, annotations, ignored):
    meta = {"name": "a", "uid": "a", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    theirs = parse_foreign({"metadata": meta | {"annotations": annotations}, "spec": spec})
    assert Queues().translate(theirs).ignored == ignored


def test_a_cordoned_node_is_not_shown_as_free(world):
    world.add_nodes(2, gpu=8)
    world.change("Node", "n1", spec={"unschedulable": True})
    assert [each["free"] for each in node_map(world.cache, None, None, "")["racks"][""]] == [0, 8]
