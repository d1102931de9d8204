"""Mistakes that stop nothing get an event."""

from tests.builders import QUEUE, gang


def test_a_class_that_the_queue_does_not_list_gets_a_warning(cluster):
    a = cluster.submit(gang("a", 1, group={"priorityClassName": cluster.priority_class(5)}))
    assert "does not list" in a.wait_for_event("PriorityClassIgnored")["message"]


def test_a_queue_label_that_the_podgroup_overrules_gets_a_warning(cluster):
    a = cluster.submit(gang("a", 1, labels={QUEUE: "other"}))
    assert a.wait_for_event("KeyIgnored")["message"].endswith("since its PodGroup has spec.queue: default")
