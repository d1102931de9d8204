"""Small helpers for messages."""

from collections.abc import Sequence

from abreast.api.owner import Job
from abreast.api.pod import Member
from abreast.api.podgroup import Victim

_MAX_LENGTH = 1000  # the most that an event may hold is 1024 bytes


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def agree(number: int, singular: str, plural: str) -> str:
    """A number and its verb."""
    return f"{number} {singular if number == 1 else plural}"


def first_few(items: Sequence[str]) -> str:
    return ", ".join(items[:5]) + (f" and {len(items) - 5} more" if len(items) > 5 else "")


def name_victims(victims: Sequence[Victim]) -> str:
    return first_few(
        [f"the {'pod' if each.kind == 'Pod' else 'gang'} {each.namespace}/{each.name}" for each in victims]
    )


def place_in_line(number: int | None, queue: str) -> str:
    """For the end of a message."""
    return f"; number {number} in the queue {queue}" if number else ""


def rejection(pod: Member) -> str:
    return f"the kubelet of {pod.node} rejected {pod.name}: {pod.rejection and pod.rejection.why}"


def stop_would_fail(job: Job) -> str:
    return (
        f"a FailJob rule of the Job {job.name} matches a pod that is stopped, so a preemption or a rollback would fail "
        "the Job; begin its podFailurePolicy with the action Ignore for the condition DisruptionTarget"
    )


def singular(phrase: str) -> str:
    """Turns "lack memory", said of several nodes, into what is said of one."""
    verb, space, rest = phrase.partition(" ")
    irregular = {"have": "has", "are": "is", "don't": "doesn't", "can't": "can't", "would": "would"}
    return irregular.get(verb, f"{verb}s") + space + rest


def one_line(text: str) -> str:
    """Users' text can't break a line, steer a terminal or overflow a field."""
    printable = text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)
    line = " ".join(printable.split())
    encoded = line.encode()
    return line if len(encoded) <= _MAX_LENGTH else encoded[: _MAX_LENGTH - 3].decode(errors="ignore") + "..."
