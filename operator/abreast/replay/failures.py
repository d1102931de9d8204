"""Decides by chance which runs of a replay fail, and lets the operator's own judge quarantine nodes for that."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from random import Random
from typing import NamedTuple

from abreast.api.config import Health
from abreast.api.node import Node
from abreast.api.node_health import NodeRecord, Outcome, standing_of
from abreast.health.quarantine import Judge, Running
from abreast.placement.queues.usage import AdmittedGang

_DAY = 86_400


class FailureRates(NamedTuple):
    bad_nodes: int = 0
    of_bad_nodes: float = 0.5  # the part of its runs that a bad node kills
    a_node_day: float = 0  # how often any node kills a run
    of_jobs: float = 0  # the part of the jobs that fail by themselves, and are not run again
    seed: int = 0

    def __bool__(self) -> bool:
        return bool(self.bad_nodes or self.a_node_day or self.of_jobs)


class Death(NamedTuple):
    after: float  # seconds of the run
    node: str
    is_its_own: bool


class Failures:
    def __init__(self, rates: FailureRates, nodes: Sequence[Node], settings: Health) -> None:
        self._rates, self._nodes, self._settings = rates, {node.name: node for node in nodes}, settings
        self._bad = set(Random(rates.seed).sample(sorted(self._nodes), rates.bad_nodes))
        self._judge = Judge(settings, {})
        self._is_stale = False
        self.review_at: datetime | None = None

    def death_of(self, job: int, run: int, nodes: Sequence[str], seconds: float, left: float) -> Death | None:
        """`left` is the part of the job's work that is to do. A job draws the same lots in any configuration."""
        rates, own, chance = self._rates, Random(f"{self._rates.seed}/{job}"), Random(f"{self._rates.seed}/{job}/{run}")
        deaths = [
            Death(chance.random() * seconds, node, False)
            for node in nodes
            if node in self._bad and chance.random() < rates.of_bad_nodes
        ]
        if rates.a_node_day:
            deaths.append(Death(chance.expovariate(rates.a_node_day * len(nodes) / _DAY), chance.choice(nodes), False))
        if own.random() < rates.of_jobs:
            deaths.append(Death(max(1 - own.random() / left, 0) * seconds if left else 0, own.choice(nodes), True))
        return min((each for each in deaths if each.after < seconds), default=None)

    def note(self, gang: AdmittedGang, now: datetime, failed_on: str | None) -> None:
        if not (self._settings.quarantine and gang.running_since):
            return
        seconds = round((now - gang.running_since).total_seconds())
        whose = {"namespace": gang.key.namespace, "gang": gang.key.name, "run": gang.key.name}
        outcome = Outcome.model_construct(at=now, failure=failed_on and "killed", seconds=seconds, **whose)  # type: ignore[arg-type]
        for node in [failed_on] if failed_on else sorted({slot.node for slot in gang.slots}):
            self._judge.note(node, outcome)
            self._is_stale |= node in self._judge.records

    @property
    def quarantined(self) -> int:
        return len(self._judge.quarantines())

    def review(self, now: datetime, gangs: Callable[[], Iterable[AdmittedGang]]) -> dict[str, Node]:
        """Returns the nodes whose standing has changed."""
        is_open = any(each.on_trial for each in self._judge.quarantines())
        if not (self._is_stale or is_open or (self.review_at and now >= self.review_at)):
            return {}

        def running() -> Iterable[Running]:
            return (
                Running(each.key.namespace, slot.node, each.running_since or now)
                for each in gangs()
                for slot in each.slots
            )

        reviewed = self._judge.review(now, len(self._nodes), running)
        self._is_stale, self.review_at, changed = False, self._judge.next_review(now), {}
        for name in reviewed:
            record = self._judge.records.get(name) or NodeRecord()
            standing = standing_of(record, is_labelled=record.is_quarantined_for_all)
            if standing != self._nodes[name].standing:
                changed[name] = self._nodes[name] = replace(self._nodes[name], standing=standing)
        return changed
