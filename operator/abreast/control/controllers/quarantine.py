"""Tells `Judge` how members end, and writes its decisions on quarantine to the Nodes."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from abreast import clock, metrics
from abreast.api.config import Health
from abreast.api.events import Event
from abreast.api.node import Node
from abreast.api.node_health import NodeRecord, Outcome, parse_record, spell_record
from abreast.api.objects import Key
from abreast.api.pod import Member, Pod
from abreast.api.text import count, first_few
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store
from abreast.control.runtime.controller import Controller, KeysOf
from abreast.control.runtime.workqueue import Step
from abreast.control.scheduler.gangs import GangCache
from abreast.gang import patches
from abreast.gang.health import could_follow, failed_at, is_up
from abreast.health.quarantine import Judge, Running
from abreast.kube.client import Client
from abreast.kube.events import Recorder
from abreast.kube.resources import NODES

_FOR_PEERS = timedelta(seconds=2)  # how long to wait for a peer's earlier failure, which may excuse this one
_LOSSES_KEPT = timedelta(hours=1)
_REVIEWED_EVERY = timedelta(seconds=5)
_A_FAIL_OVER = timedelta(seconds=30)


class QuarantineController(Controller[str]):
    pause, polls = 1, True

    def __init__(
        self, client: Client, cache: Cache, gang_cache: GangCache, recorder: Recorder, settings: Health
    ) -> None:
        super().__init__()
        self._client, self._cache, self._gang_cache, self._recorder = client, cache, gang_cache, recorder
        self._enabled = settings.quarantine
        self._review_at = clock.now()
        self._ends: deque[tuple[datetime, Member, Outcome]] = deque()
        # By gang: when a member was lost, and on which node.
        self._losses: defaultdict[Key, list[tuple[datetime, str]]] = defaultdict(list)
        stored = (node for node in cache.nodes.records.values() if node.record and self._enabled)
        self._judge = Judge(settings, {node.name: parse_record(node.record) for node in stored})

    def watches(self) -> Iterable[tuple[Store[Any], KeysOf[str]]]:
        yield self._cache.nodes, self._node_changed
        if self._enabled:
            yield self._cache.pods, self._pod_changed

    def keys_to_reconcile(self, due: list[str]) -> Iterable[str]:
        now, judge, nodes = clock.now(), self._judge, self._cache.nodes.records
        for name in due:
            if (node := nodes.get(Key("", name))) and name in judge.records and _is_forgiven(node, judge.records[name]):
                judge.forgive(name, now)
        has_new_ends = self._note_ends(now)
        if not (self._gang_cache.has_planned and (due or has_new_ends or now >= self._review_at)):
            return due
        reviewed, self._review_at = judge.review(now, len(nodes), self._running), now + _REVIEWED_EVERY
        metrics.QUARANTINED.labels("cluster").set(sum(not each.namespaces for each in judge.quarantines()))
        metrics.QUARANTINED.labels("namespace").set(sum(bool(each.namespaces) for each in judge.quarantines()))
        for gang in [gang for gang, losses in self._losses.items() if losses[-1][0] < now - _LOSSES_KEPT]:
            del self._losses[gang]
        return {*due, *reviewed}

    def reconcile(self, key: str, now: datetime) -> Step | None:
        node, record = self._cache.nodes.records.get(Key("", key)), self._judge.records.get(key) or NodeRecord()
        return partial(self._write, node, record) if node and node.record != spell_record(record) else None

    def close(self) -> None:
        metrics.QUARANTINED.clear()

    def _note_ends(self, now: datetime) -> bool:
        ripe = []
        while self._ends and self._ends[0][0] <= now:
            ripe.append(self._ends.popleft())
        for _, pod, outcome in sorted(ripe, key=lambda each: each[2].at):
            losses = self._losses.get(pod.group_key, ()) if outcome.failure else ()
            is_excused = any(could_follow(pod, at) and (node != pod.node or at < outcome.at) for at, node in losses)
            node = self._cache.nodes.records.get(Key("", pod.node or ""))
            if node and not (is_excused or _is_labelled_by_hand(node)):
                self._judge.note(node.name, outcome)
        return bool(ripe)

    def _node_changed(self, old: Node | None, new: Node | None) -> list[str]:
        if old and not (new and new.uid == old.uid):  # a new Node of the same name is another machine
            self._judge.records.pop(old.name, None)
        return [new.name] if new and (new.record or new.name in self._judge.records) else []

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> list[str]:
        now = clock.now()
        is_going = new is None or new.terminating
        if is_going and isinstance(old, Member) and old.node and not (old.finished or old.failure or old.terminating):
            self._losses[old.group_key].append((now, old.node))
        if not (isinstance(new, Member) and new.node and new.pin) or new.terminating:
            return []
        node, outcome = new.node, None
        if (at := failed_at(new)) and not (isinstance(old, Member) and old.failure):
            if new.failure and not new.failure.at and old:  # no container tells the time
                at, new = now, replace(new, failure=new.failure._replace(at=now.isoformat()))
            self._losses[new.group_key].append((at, node))
            if new.failure and new.failure.may_be_the_node and not new.disrupted:
                outcome = self._outcome(new, at, new.failure.why)
        elif new.phase == "Succeeded" and not (old and old.finished):
            ended = datetime.fromisoformat(new.finished_at) if new.finished_at else now if old else new.created
            outcome = self._outcome(new, ended)
        if outcome and (old or outcome.at > now - _A_FAIL_OVER):  # what is older is in the records, or was outweighed
            self._ends.append((now + _FOR_PEERS, new, outcome))
        return []

    def _outcome(self, pod: Member, at: datetime, failure: str | None = None) -> Outcome:
        group = self._cache.groups.records.get(pod.group_key)
        attempt = group.status.attempt if group else None
        run = f"{group.uid[:8]}-{attempt.number}" if group and attempt else (pod.controller or pod.uid)[:8]
        seconds = max(round((at - datetime.fromisoformat(pod.bound_at or at.isoformat())).total_seconds()), 0)
        return Outcome(
            at=at, namespace=pod.namespace, gang=pod.group, run=run, failure=failure and failure[:80], seconds=seconds
        )

    def _running(self) -> Iterator[Running]:
        for pod in (pod for admitted in self._gang_cache.admitted for pod in admitted.members):
            if pod.node and pod.bound_at and is_up(pod):
                yield Running(pod.namespace, pod.node, datetime.fromisoformat(pod.bound_at))

    async def _write(self, node: Node, record: NodeRecord) -> None:
        before, after = parse_record(node.record).quarantine, record.quarantine
        self._cache.nodes.update(await self._client.patch(NODES, node, patches.record_health(node, record)))
        if after and not (before and before.since == after.since):
            self._recorder.post(NODES, node, Event("Quarantined", _evidence(node, record), warning=True))
        elif before and not after:
            self._recorder.post(NODES, node, Event("QuarantineEnded", "it takes members again"))


def _is_labelled_by_hand(node: Node) -> bool:
    return node.standing.is_quarantined and not parse_record(node.record).is_quarantined_for_all


def _is_forgiven(node: Node, known: NodeRecord) -> bool:
    """Whether its label was removed, or `abreast nodes --forgive` was run, since the judge last saw the node."""
    stored = parse_record(node.record)
    if stored.forgiven_at and (known.forgiven_at is None or stored.forgiven_at > known.forgiven_at):
        return True
    return bool(stored.is_quarantined_for_all and known.quarantine and not node.standing.is_quarantined)


def _evidence(node: Node, record: NodeRecord) -> str:
    """Names no tenant, since a Node's events are in the namespace `default`."""
    failures, quarantine = [each for each in record.outcomes if each.failure], record.quarantine
    assert quarantine is not None
    whose = count(len({each.namespace for each in failures}), "namespace")
    what = first_few([f"{each.failure} at {each.at:%H:%M:%S}" for each in reversed(failures)])
    whom = f"the gangs of {count(len(quarantine.namespaces), 'namespace')}" if quarantine.namespaces else "all gangs"
    return (
        f"{count(len(failures), 'gang')} of {whose} failed here first ({what}), while others ran well elsewhere; "
        f"it is kept from {whom} until {quarantine.until:%Y-%m-%d %H:%M:%S} UTC; "
        f"see `kubectl abreast nodes {node.name}`"
    )
