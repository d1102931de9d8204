"""Decides which nodes are quarantined, for whom, and when they are tried again.

A node's score rises by one for each gang that fails there first, and falls for each that succeeds there. That is a
cumulative sum test, which tells a node that kills half of its members from jobs that fail one time in ten.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from abreast.api.config import Health
from abreast.api.node_health import NodeRecord, Outcome, Quarantine

_ENOUGH = 3  # the score at which a node is quarantined
_FOR_A_SUCCESS = 0.4  # what a success takes off the score
_OF_OTHER_NAMESPACES = 2  # failures beside those of the namespace that has most, before a node is taken from all
_SHARE_OF_NODES = 20  # a namespace is kept off about one node in this many, at most
_OUTCOMES_KEPT, _RECENT_KEPT, _RUNS_KEPT = 20, 200, 20_000
_FORGOTTEN_AFTER, _QUARANTINES_FORGOTTEN_AFTER = timedelta(days=7), timedelta(days=30)
_TIMES_LONGER, _MOST_TIMES_LONGER = 4, 256
_MOST_TRIALS = 3  # to pass its trial a node needs a success for each of its quarantines, up to this many
_SWEPT_EVERY = timedelta(hours=1)
_A_SECOND = timedelta(seconds=1)  # timestamps are rounded down


class Running(NamedTuple):
    """A member that runs now."""

    namespace: str
    node: str
    since: datetime


@dataclass
class _Run:
    """A gang's attempt that has had failures."""

    failures: dict[str, Outcome] = field(default_factory=dict)  # by node
    has_succeeded: bool = False  # on some other node

    @property
    def is_at_fault(self) -> bool:
        return len(self.failures) > 1 and not self.has_succeeded


class Judge:
    def __init__(self, settings: Health, records: Mapping[str, NodeRecord]) -> None:
        self._settings, self.records = settings, dict(records)
        # These two only sharpen the verdicts, so they are not stored.
        self._recent: defaultdict[str, deque[tuple[str, Outcome]]] = defaultdict(lambda: deque(maxlen=_RECENT_KEPT))
        self._runs: OrderedDict[str, _Run] = OrderedDict()
        self._open: set[str] = set()  # the nodes to review: with a new outcome, a quarantine, or the score for one
        self._swept_at: datetime | None = None
        for node, outcome in sorted(self._stored_failures(), key=lambda each: each[1].at):
            self._remember(node, outcome)
        for run in self._runs.values():  # failures on several nodes are stored only if the run succeeded on another
            run.has_succeeded = len(run.failures) > 1

    def note(self, node: str, outcome: Outcome) -> None:
        """Noting an outcome twice changes nothing."""
        self._remember(node, outcome)
        self._record(node, outcome)
        run = self._runs.get(outcome.run)
        if run and not (outcome.failure or run.has_succeeded or node in run.failures):
            run.has_succeeded = True  # so its failures were the nodes' fault, even if there were several
            for each in run.failures.items():
                self._record(*each)

    def _record(self, node: str, outcome: Outcome) -> None:
        record = self.records.get(node) or NodeRecord()
        if record.forgiven_at and outcome.at <= record.forgiven_at:
            return
        is_evidence = not self._is_own_fault(outcome) if outcome.failure else bool(record.outcomes)
        if is_evidence and not any(
            each.run == outcome.run and (each.failure or not outcome.failure) for each in record.outcomes
        ):
            outcomes = [*(each for each in record.outcomes if each.run != outcome.run), outcome]
            self.records[node] = record.model_copy(update={"outcomes": sorted(outcomes, key=lambda each: each.at)})
            self._open.add(node)

    def forgive(self, node: str, now: datetime) -> None:
        self.records[node] = NodeRecord(forgiven_at=now)

    def review(self, now: datetime, node_count: int, running: Callable[[], Iterable[Running]]) -> set[str]:
        """Brings the records up to date, and returns the nodes whose record may have changed.

        `running` is called only if a verdict depends on it.
        """
        if self._swept_at is None or now >= self._swept_at + _SWEPT_EVERY:
            self._open, self._swept_at = set(self.records), now
        members, most = cache(lambda: list(running())), max(node_count // _SHARE_OF_NODES, 1)
        taken = Counter(name for each in self.quarantines() for name in _kept_off(each))
        reviewed, self._open = self._open & self.records.keys(), set()
        for node in sorted(reviewed, key=lambda name: (-score(self.records[name].outcomes), name)):
            record = self.records[node] = self._tidied(node, self.records[node], now)
            taken.subtract(_kept_off(record.quarantine))
            self._follow_quarantine(node, record, now, members)
            if (kept_off := self._verdict(node, record, now, members)) is not None:
                has_place = [each for each in kept_off if taken[each] + taken[""] < most]
                if has_place or (not kept_off and taken[""] < most):
                    self._quarantine(record, has_place, now)
            taken.update(_kept_off(record.quarantine))
            if record == NodeRecord():
                del self.records[node]
            elif record.quarantine or score(record.outcomes) >= _ENOUGH:
                self._open.add(node)
        return reviewed

    def quarantines(self) -> list[Quarantine]:
        records = filter(None, map(self.records.get, self._open))
        return [each.quarantine for each in records if each.quarantine]

    def next_review(self, now: datetime) -> datetime | None:
        """When the next trial begins, or opens to gangs of any size."""
        times = []
        for each in self.quarantines():
            times += [each.until, each.until + (each.until - each.since)]
        return min((each for each in times if each > now), default=None)

    def _stored_failures(self) -> Iterator[tuple[str, Outcome]]:
        return ((node, each) for node, record in self.records.items() for each in record.outcomes if each.failure)

    def _remember(self, node: str, outcome: Outcome) -> None:
        recent = self._recent[outcome.namespace]
        if not any(
            where == node and (each.run, each.failure) == (outcome.run, outcome.failure) for where, each in recent
        ):
            recent.append((node, outcome))
        if outcome.failure:
            failures = self._runs.setdefault(outcome.run, _Run()).failures
            self._open.update(failures)
            failures.setdefault(node, outcome)
        if len(self._runs) > _RUNS_KEPT:
            self._runs.popitem(last=False)

    def _is_own_fault(self, failure: Outcome) -> bool:
        return failure.run in self._runs and self._runs[failure.run].is_at_fault

    def _tidied(self, node: str, record: NodeRecord, now: datetime) -> NodeRecord:
        """A copy without what is old, or is outweighed, or is of a gang that has failed elsewhere too."""
        oldest = now - _FORGOTTEN_AFTER
        kept = [
            each
            for each in record.outcomes[-_OUTCOMES_KEPT:]
            if (record.quarantine or each.at > oldest) and not (each.failure and self._is_own_fault(each))
        ]
        kept = kept[max((at + 1 for at, total in enumerate(_scores(kept)) if total <= 0), default=0) :]
        record = record.model_copy(update={"outcomes": kept, "suspected_by": _condemning(kept)})
        if not (record.quarantine or (record.released_at and record.released_at > now - _QUARANTINES_FORGOTTEN_AFTER)):
            record.quarantines, record.released_at = 0, None
        if record.forgiven_at and record.forgiven_at <= oldest:
            record.forgiven_at = None
        return record

    def _follow_quarantine(
        self, node: str, record: NodeRecord, now: datetime, running: Callable[[], Sequence[Running]]
    ) -> None:
        """Ends one whose evidence has fallen away or whose trial is passed, and renews one whose trial has failed."""
        if (quarantine := record.quarantine) is None:
            return None
        began, length = quarantine.until - _A_SECOND, quarantine.until - quarantine.since
        concerned = [each for each in record.outcomes if quarantine.concerns(each.namespace)]
        tried = [each for each in concerned if each.at - timedelta(seconds=each.seconds) >= began]
        failed = sorted({each.namespace for each in tried if each.failure and each.at > now - length})
        # One tenant's failure must not keep the node from all the others.
        if len(failed) > (not quarantine.namespaces):
            return self._quarantine(record, quarantine.namespaces, now)
        lasted = now - timedelta(seconds=self._settings.trial_seconds * _lengthening(record))
        is_due = now >= quarantine.until
        members = (each for each in (running() if is_due else ()) if each.node == node)
        if sum(not each.failure for each in tried) >= min(record.quarantines, _MOST_TRIALS) or any(
            began <= each.since <= lasted and quarantine.concerns(each.namespace) for each in members
        ):
            record.quarantine, record.released_at = None, now
        elif sum(bool(each.failure) for each in concerned) < _ENOUGH:
            record.quarantine, record.quarantines = None, max(record.quarantines - 1, 0)
        else:
            trial = {"on_trial": is_due, "any_size": now >= quarantine.until + length, "failed_by": failed}
            record.quarantine = quarantine.model_copy(update=trial)
        return None

    def _verdict(
        self, node: str, record: NodeRecord, now: datetime, running: Callable[[], Sequence[Running]]
    ) -> list[str] | None:
        """The namespaces to keep off, an empty list for all, or `None` if there is nothing new."""
        failures = [each for each in record.outcomes if each.failure]
        if (
            record.is_quarantined_for_all
            or score(record.outcomes) < _ENOUGH
            or (record.released_at and failures[-1].at < record.released_at)
        ):
            return None
        by_namespace = Counter(each.namespace for each in failures)
        sound = [name for name in by_namespace if self._runs_well_elsewhere(name, node, failures, now, running)]
        counts = sorted(by_namespace[name] for name in sound)
        if sum(counts[:-1]) >= _OF_OTHER_NAMESPACES:
            return []
        before = record.quarantine.namespaces if record.quarantine else []
        new = [name for name in sound if name in record.suspected_by and name not in before]
        return sorted([*before, *new]) if new else None

    def _runs_well_elsewhere(
        self,
        namespace: str,
        node: str,
        failures: Sequence[Outcome],
        now: datetime,
        running: Callable[[], Sequence[Running]],
    ) -> bool:
        """Whether, since the node's failures began, the namespace's gangs have mostly done well on other nodes."""
        own = [each for each in failures if each.namespace == namespace]
        began = min(each.at - timedelta(seconds=each.seconds) for each in own) - _A_SECOND
        others = [each for where, each in self._recent[namespace] if where != node and each.at >= began]
        runs = [self._runs.get(each.run) for each in others if each.failure]
        bad = sum(not (run and run.has_succeeded) for run in runs)
        if (good := len(others) - len(runs)) > 2 * bad:
            return True
        # A member does well once it has outlived those that failed.
        lasted = now - timedelta(seconds=2 * max(each.seconds for each in own)) - _A_SECOND
        members = (each for each in running() if each.namespace == namespace and each.node != node)
        return good + len({each for each in members if began <= each.since <= lasted}) > 2 * bad

    def _quarantine(self, record: NodeRecord, namespaces: list[str], now: datetime) -> None:
        is_widened = record.quarantine and now < record.quarantine.until
        record.quarantines += not is_widened
        seconds = self._settings.retry_after_seconds * _lengthening(record)
        record.quarantine = Quarantine(since=now, until=now + timedelta(seconds=seconds), namespaces=namespaces)


def _lengthening(record: NodeRecord) -> int:
    return min(int(_TIMES_LONGER ** max(record.quarantines - 1, 0)), _MOST_TIMES_LONGER)


def score(outcomes: Iterable[Outcome]) -> float:
    return [0, *_scores(outcomes)][-1]


def _scores(outcomes: Iterable[Outcome]) -> Iterator[float]:
    total = 0.0
    for each in outcomes:
        yield (total := round(max(total + (1 if each.failure else -_FOR_A_SUCCESS), 0), 6))


def _condemning(outcomes: Sequence[Outcome]) -> list[str]:
    """The namespaces whose own failures are enough."""
    names = {each.namespace for each in outcomes if each.failure} if len(outcomes) >= _ENOUGH else ()
    return sorted(
        name
        for name in names
        if score(each for each in outcomes if each.namespace == name or not each.failure) >= _ENOUGH
    )


def _kept_off(quarantine: Quarantine | None) -> list[str]:
    """The namespaces, or "" for all."""
    return (quarantine.namespaces or [""]) if quarantine else []
