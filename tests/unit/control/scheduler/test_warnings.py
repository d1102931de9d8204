"""Mistakes that stop nothing get an event."""

import pytest

from tests.builders import QUEUE, gang


def test_a_class_that_the_queue_does_not_list_gets_a_warning(cluster):
    a = cluster.submit(gang("a", 1, group={"priorityClassName": cluster.priority_class(5)}))
    assert "does not list" in a.wait_for_event("PriorityClassIgnored")["message"]


def test_a_queue_label_that_the_podgroup_overrules_gets_a_warning(cluster):
    a = cluster.submit(gang("a", 1, labels={QUEUE: "other"}))
    assert a.wait_for_event("KeyIgnored")["message"].endswith("since its PodGroup has spec.queue: default")


@pytest.mark.parametrize(
    ("options", "reason", "words"),
    [
        ({"annotations": {"abreast.dev/min-member": "5"}}, "KeyIgnored", "since its PodGroup has spec.minMember: 1"),
        ({"group": {"topology": {"preferred": ["example.com/rak"]}}}, "UnknownTopologyKey", "mean example.com/rack?"),
    ],
)
def test_a_setting_that_has_no_effect_gets_a_warning(cluster, options, reason, words):
    cluster.add_nodes(1, labels={"example.com/rack": "1"})
    assert cluster.submit(gang("a", 1, **options)).wait_for_event(reason)["message"].endswith(words)


def test_a_node_in_a_zone_that_is_misspelt_or_not_listed_is_named_as_such(cluster):
    cluster.add_nodes(1, labels={"abreast.dev/revocable-zone": "nope", "abreast.dev/revocable": "a"})
    cluster.submit(gang("a", 1, group={"revocable": True})).wait_until("Waiting", "revocableZones does not list")
    event = cluster.wait_for_event("Node", "n1", "KeyIgnored", namespace="default")
    assert event["message"].endswith("did you mean abreast.dev/revocable-zone?")
