"""Decides which nodes are quarantined, for whom, and when they are tried again.

A node's score rises by one for each gang that fails there first, and falls for each that succeeds there. That is a
cumulative sum test, which tells a node that kills half of its members from jobs that fail one time in ten.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from abreast.api.config import Health
from abreast.api.node_health import NodeRecord, Outcome, Quarantine

_ENOUGH = 3
_FOR_A_SUCCESS = 0.4
_OF_OTHER_NAMESPACES = 2  # failures beside those of the namespace that has most, before a node is taken from all
_SHARE_OF_NODES = 20
_OUTCOMES_KEPT, _RECENT_KEPT, _RUNS_KEPT = 20, 200, 20_000
_FORGOTTEN_AFTER = timedelta(days=7)
_MOST_DOUBLINGS = 7
_A_SECOND = timedelta(seconds=1)  # timestamps are rounded down


class Running(NamedTuple):
    """A member that runs now."""

    namespace: str
    node: str
    since: datetime


class Judge:
    def __init__(self, settings: Health, records: Mapping[str, NodeRecord]) -> None:
        self._settings, self.records = settings, dict(records)
        # These two only sharpen the verdicts, so they are not stored.
        self._recent: defaultdict[str, deque[tuple[str, Outcome]]] = defaultdict(lambda: deque(maxlen=_RECENT_KEPT))
        self._failed_on: OrderedDict[str, str | None] = OrderedDict()  # by run: its one node, or `None` for several
        for node, outcome in sorted(self._stored_failures(), key=lambda each: each[1].at):
            self._remember(node, outcome)

    def note(self, node: str, outcome: Outcome) -> None:
        """Noting an outcome twice changes nothing."""
        record = self.records.get(node) or NodeRecord()
        if record.forgiven_at and outcome.at <= record.forgiven_at:
            return
        self._remember(node, outcome)
        is_evidence = self._failed_on.get(outcome.run) == node if outcome.failure else bool(record.outcomes)
        if is_evidence and not any(
            each.run == outcome.run and (each.failure or not outcome.failure) for each in record.outcomes
        ):
            outcomes = [*(each for each in record.outcomes if each.run != outcome.run), outcome]
            self.records[node] = record.model_copy(update={"outcomes": sorted(outcomes, key=lambda each: each.at)})

    def forgive(self, node: str, now: datetime) -> None:
        self.records[node] = NodeRecord(forgiven_at=now)

    def review(self, now: datetime, node_count: int, running: Callable[[], Iterable[Running]]) -> None:
        """Brings all records up to date. `running` is called only if a verdict depends on it."""
        members, most = cache(lambda: list(running())), max(node_count // _SHARE_OF_NODES, 1)
        taken = Counter(each for record in self.records.values() for each in _kept_off(record.quarantine))
        for node, old in sorted(self.records.items(), key=lambda item: (-score(item[1].outcomes), item[0])):
            record = self._tidied(node, old, now)
            taken.subtract(_kept_off(record.quarantine))
            self._follow_quarantine(node, record, now, members)
            if (kept_off := self._verdict(node, record, now, members)) is not None:
                has_place = [each for each in kept_off if taken[each] + taken[""] < most]
                if has_place or (not kept_off and taken[""] < most):
                    self._quarantine(record, has_place, now)
            taken.update(_kept_off(record.quarantine))
            if record == NodeRecord():
                del self.records[node]
            elif record != old:
                self.records[node] = record

    def next_review(self, now: datetime) -> datetime | None:
        """When the next trial begins, or opens to gangs of any size."""
        times = []
        for each in (record.quarantine for record in self.records.values() if record.quarantine):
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
        if outcome.failure and self._failed_on.setdefault(outcome.run, node) != node:
            self._failed_on[outcome.run] = None
        if len(self._failed_on) > _RUNS_KEPT:
            self._failed_on.popitem(last=False)

    def _tidied(self, node: str, record: NodeRecord, now: datetime) -> NodeRecord:
        """A copy without what is old, or is outweighed, or is of a gang that has failed elsewhere too."""
        oldest = now - _FORGOTTEN_AFTER
        kept = [
            each
            for each in record.outcomes[-_OUTCOMES_KEPT:]
            if (record.quarantine or each.at > oldest)
            and not (each.failure and each.run in self._failed_on and self._failed_on[each.run] != node)
        ]
        kept = kept[max((at + 1 for at, total in enumerate(_scores(kept)) if total <= 0), default=0) :]
        record = record.model_copy(update={"outcomes": kept, "suspected_by": _condemning(kept)})
        if not (record.quarantine or (record.released_at and record.released_at > oldest)):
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
        concerned = [
            each for each in record.outcomes if each.namespace in quarantine.namespaces or not quarantine.namespaces
        ]
        tried = [each for each in concerned if each.at >= quarantine.until]
        if any(each.failure for each in tried):
            return self._quarantine(record, quarantine.namespaces, now)
        lasted = now - timedelta(seconds=self._settings.trial_seconds)
        is_due = now >= quarantine.until
        starts = (each.since for each in (running() if is_due else ()) if each.node == node)
        if (
            tried
            or any(quarantine.until - _A_SECOND <= since <= lasted for since in starts)
            or sum(bool(each.failure) for each in concerned) < _ENOUGH
        ):
            record.quarantine, record.released_at = None, now
        else:
            any_size = now >= quarantine.until + (quarantine.until - quarantine.since)
            record.quarantine = quarantine.model_copy(update={"on_trial": is_due, "any_size": any_size})
        return None

    def _verdict(
        self, node: str, record: NodeRecord, now: datetime, running: Callable[[], Sequence[Running]]
    ) -> list[str] | None:
        """The namespaces to keep off, an empty list for all, or `None` if there is nothing new."""
        failures = [each for each in record.outcomes if each.failure]
        is_known = record.quarantine and not record.quarantine.namespaces
        if (
            is_known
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
        bad = sum(bool(each.failure) for each in others)
        if (good := len(others) - bad) > 2 * bad:
            return True
        # A member does well once it has outlived those that failed.
        lasted = now - timedelta(seconds=2 * max(each.seconds for each in own)) - _A_SECOND
        members = (each for each in running() if each.namespace == namespace and each.node != node)
        return good + len({each for each in members if began <= each.since <= lasted}) > 2 * bad

    def _quarantine(self, record: NodeRecord, namespaces: list[str], now: datetime) -> None:
        is_widened = record.quarantine and now < record.quarantine.until
        record.quarantines += not is_widened
        seconds = self._settings.retry_after_seconds * 2 ** min(max(record.quarantines - 1, 0), _MOST_DOUBLINGS)
        record.quarantine = Quarantine(since=now, until=now + timedelta(seconds=seconds), namespaces=namespaces)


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
