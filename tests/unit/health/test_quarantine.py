"""The judge alone."""

from datetime import timedelta

import pytest

from abreast.api.config import Health
from abreast.api.node_health import Outcome
from abreast.health.quarantine import Judge
from tests.unit.world import START


def tell(judge, node, story, at=START):
    """A capital is a failure in that namespace, and a small letter a success."""
    for number, letter in enumerate(story):
        whose = {"namespace": letter.lower(), "gang": "g", "run": f"{node}/{at}/{number}"}
        judge.note(node, Outcome(at=at + timedelta(seconds=number), failure="x" if letter.isupper() else None, **whose))


def verdicts(stories, nodes=20):
    judge = Judge(Health(), {})
    for node, story in stories.items():
        tell(judge, node, story)
    tell(judge, "good", "ab" * 40)
    judge.review(START + timedelta(minutes=5), nodes, list)
    return judge, {name: each.quarantine.namespaces for name, each in judge.records.items() if each.quarantine}


@pytest.mark.parametrize(
    ("story", "kept_off"),
    [("AA", None), ("AAA", ["a"]), ("AaAaA", None), ("AAAB", ["a"]), ("AABB", []), ("AaaaAaaaBbbbB", None)],
)
def test_what_is_enough_for_whom(story, kept_off):
    assert verdicts({"n": story})[1].get("n") == kept_off


@pytest.mark.parametrize(("nodes", "most"), [(3, 1), (39, 1), (40, 2), (100, 4)])
def test_a_twentieth_of_the_nodes_is_the_most_and_the_worst_go_first(nodes, most):
    stories = {f"n{rank}": "AB" * (5 - rank) for rank in range(4)}
    assert sorted(verdicts(stories, nodes)[1]) == list(stories)[:most]


def test_each_quarantine_is_four_times_as_long_as_the_last():
    judge, hours = verdicts({"n": "AAA"})[0], []
    for _ in range(6):
        quarantine = judge.records["n"].quarantine
        hours.append((quarantine.until - quarantine.since) / timedelta(hours=1))
        tell(judge, "n", "A", quarantine.until)
        judge.review(quarantine.until + timedelta(seconds=5), 20, list)
    assert hours == [1, 4, 16, 64, 256, 256]


@pytest.mark.parametrize(("ends_well", "quarantined"), [(False, []), (True, ["n1", "n2"])])
def test_a_gang_that_fails_on_two_nodes_is_evidence_once_it_has_succeeded_on_a_third(ends_well, quarantined):
    judge = Judge(Health(), {})
    for run in range(3):
        for step, node in enumerate(["n1", "n2", "n3"][: 2 + ends_well]):
            whose = {"namespace": "a", "gang": "g", "run": str(run), "failure": None if node == "n3" else "x"}
            judge.note(node, Outcome(at=(now := START + timedelta(seconds=10 * run + step)), **whose))
            judge.review(now, 40, list)
    assert sorted(name for name, each in judge.records.items() if each.quarantine) == quarantined
