"""Runs the filter and score plugins for one gang, and records its members' tentative nodes in the snapshot."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

import numpy as np

from abreast.api.affinity import PodTerm, Spread
from abreast.api.pod import Member
from abreast.api.quantity import sum_requests
from abreast.placement.demand import Demand
from abreast.placement.fit.ties import Ties
from abreast.placement.framework.profile import Profile
from abreast.placement.nodes import Floats, Ints, Mask
from abreast.placement.plugin import MAX_SCORE, UNLIMITED, Limit, Plugin, PluginError
from abreast.placement.plugins import HARD_CONSTRAINTS
from abreast.placement.residents import Resident, Standing
from abreast.placement.snapshot import Checkpoint, Snapshot

T = TypeVar("T")
Args = TypeVarTuple("Args")


@dataclass(eq=False)
class Kind:
    """Members that no plugin can tell apart: a sample, and the state from each `pre_filter` and `pre_score`."""

    pod: Member
    filters: dict[str, Any]
    scores: dict[str, Any] | None = None


class Fit(NamedTuple):
    """The combined result of all filters for one kind of member."""

    room: Ints  # how many more such members each node can take
    stepwise: bool  # the filters must run again after each member
    limits: list[Limit]


class Mark(NamedTuple):
    """A point to which `Placer.undo` can roll back."""

    snapshot: Checkpoint
    placed: int


class Bounds(NamedTuple):
    """The constraints that the gang's queue and the current action add to the plugins' rules."""

    limits: Sequence[Limit] = ()
    allowance: Mapping[str, int] = {}  # the most that the members may ask for together
    cost: Floats | None = None  # by node; if set, the cheapest node is taken and score plugins don't run
    flavors: Mapping[str, Mask] = {}  # the nodes of each
    caps: Sequence["Cap"] = ()
    last_choice: Mask | None = None  # nodes that are taken only if no others will do


class Cap(NamedTuple):
    """The most that the members may take of a resource on some nodes, since the rest is guaranteed to other queues."""

    nodes: Mask
    resource: str
    amount: float


class Placer:
    """One attempt to place one gang. The greedy and search algorithms filter, score, place and undo through it."""

    def __init__(
        self, snapshot: Snapshot, profile: Profile, demand: Demand, bounds: Bounds, on_spend: Callable[[float], None]
    ) -> None:
        self.bounds, self._on_spend = bounds, on_spend
        self.snapshot, self.nodes, self.profile, self.demand = snapshot, snapshot.nodes, profile, demand
        self.placed: list[tuple[Member, int]] = []  # members and their nodes' rows, in placement order
        self.steps_left: float = profile.search_steps
        self.avoided = self.nodes.named(demand.avoid)
        if bounds.last_choice is not None:
            self.avoided |= bounds.last_choice
        everyone = [*demand.members, *demand.stand_ins]
        self.ties = Ties(self.nodes, demand.spec.topology, demand.placed, everyone)

        keys = self._label_keys(everyone)
        signatures = [
            (id(pod.shape), pod.priority, tuple(map(pod.labels.get, keys)) if keys else ()) for pod in everyone
        ]
        samples = dict(zip(reversed(signatures), reversed(everyone), strict=True))
        snapshot.peers = list(samples.values())
        kinds = {
            signature: Kind(pod, self._prepare("pre_filter", pod, profile.for_member(pod).filtering))
            for signature, pod in samples.items()
        }
        self.kind_of = {pod.uid: kinds[signature] for pod, signature in zip(everyone, signatures, strict=True)}
        self._all_alike = len(kinds) == 1 and not self.ties.topology.segment

    def batches(self, members: Iterable[Member]) -> list[list[Member]]:
        """Groups the members that are interchangeable: those of the same kind and segment."""
        if self._all_alike:
            return [batch] if (batch := list(members)) else []
        groups: dict[Hashable, list[Member]] = {}
        for pod in members:
            groups.setdefault((self.kind_of[pod.uid], self.ties.segment_of(pod)), []).append(pod)
        return list(groups.values())

    def runs(self, members: list[Member]) -> list[list[Member]]:
        """Like `batches`, but keeps the order, so only neighbours are grouped."""
        if self._all_alike:
            return [members]
        alike = groupby(members, lambda pod: (self.kind_of[pod.uid], self.ties.segment_of(pod)))
        return [list(run) for _, run in alike]

    def fit(self, pod: Member, within: Mask | None = None) -> Fit:
        kind, limits = self.kind_of[pod.uid], [*self._of_bounds(pod), *self.ties.limits(pod)]
        for name, state in kind.filters.items():
            limits += self._call(name, "filter", self._filter, name, kind.pod, state)
        return Fit(room_under(limits, len(self.nodes), within), any(limit.stepwise for limit in limits), limits)

    def scores(self, pod: Member, feasible: Mask) -> tuple[Floats, bool]:
        """Each node's weighted score, and whether the scores must be computed again after each pod."""
        if self.bounds.cost is not None:
            return -self.bounds.cost, False
        kind, profile = self.kind_of[pod.uid], self.profile.for_member(pod)
        if kind.scores is None:
            kind.scores = self._prepare("pre_score", kind.pod, profile.weights)
        total, spreads = np.zeros(len(self.nodes)), False
        for name, state in kind.scores.items():
            scores, more = self._call(name, "score", self._score, profile.plugins[name], kind.pod, state, feasible)
            spreads |= more
            if not (profile.scores_are_built_in or 0 <= scores.min(initial=0) <= scores.max(initial=0) <= MAX_SCORE):
                wrong = np.flatnonzero(~((scores >= 0) & (scores <= MAX_SCORE)))
                where = self.nodes.names[wrong[0]]
                raise PluginError(f"the plugin {name} scored {where} {scores[wrong[0]]:g}, outside 0 to {MAX_SCORE}")
            total += scores * profile.weights[name]
        return total, spreads

    def put(self, pods: Sequence[Member], rows: Sequence[int]) -> None:
        names = self.nodes.names
        pairs = list(zip(pods, rows, strict=False))
        self.snapshot.charge_rows([row for _, row in pairs], [pod.requests for pod, _ in pairs])
        residents = (Resident(pod, names[row], Standing.PLANNED) for pod, row in pairs)
        self.snapshot.move_lazily(residents, 1, are_new=True)
        self.ties.note(pairs, len(self.placed))
        self.placed += pairs

    def affordable(self, members: Sequence[Member]) -> list[Member]:
        """The members, taken in order, that the queue's allowance covers on top of those already placed."""
        if not self.bounds.allowance:
            return list(members)
        allowance, covered = self.bounds.allowance, list[Member]()
        placed = [pod for pod, _ in self.placed]
        left = Counter(allowance)
        left.subtract(self.demand.charge(placed))
        together = self.demand.charge(members, placed)
        if all(amount <= left[name] for name, amount in together.items() if name in allowance):
            return list(members)
        charges: dict[tuple[int, bool], Counter[str]] = {}
        seen = {id(pod.shape) for pod in placed}  # a claim that members share is charged for the first of them
        for pod in members:
            if (kind := (id(pod.shape), id(pod.shape) in seen)) not in charges:
                charges[kind] = self.demand.charge([pod], [*placed, *covered] if pod.shape.claims else ())
            if all(amount <= left[name] for name, amount in charges[kind].items() if name in allowance):
                left.subtract(charges[kind])
                seen.add(id(pod.shape))
                covered.append(pod)
        return covered

    def allow_at_most(self, limits: Iterable[tuple[str, int]]) -> None:
        allowance = dict(self.bounds.allowance)
        for name, most in limits:
            allowance[name] = min(most, allowance.get(name, most))
        self.bounds = self.bounds._replace(allowance=allowance)

    def nodes_for(self, pod: Member) -> Mask:
        """The nodes of the member's flavor."""
        return self.nodes.everywhere() if pod.shape.flavor is None else self.bounds.flavors[pod.shape.flavor]

    def mark(self) -> Mark:
        return Mark(self.snapshot.checkpoint(), len(self.placed))

    def undo(self, mark: Mark) -> None:
        self.snapshot.undo(mark.snapshot)
        self.ties.forget(mark.placed)
        del self.placed[mark.placed :]

    def spend(self, passes: float) -> bool:
        """Charges filter passes to the search budget. Returns `False` once the budget is exceeded."""
        steps = passes * max(len(self.nodes) / 1000, 1)
        self.steps_left -= steps
        self._on_spend(steps)
        return self.steps_left >= 0

    def _of_bounds(self, pod: Member) -> Iterator[Limit]:
        if (flavor := pod.shape.flavor) is not None:
            yield Limit(self.nodes_for(pod), f"are not of the flavor {flavor}" if flavor else "have a flavor")
        yield from self.bounds.limits
        for nodes, resource, amount in self.bounds.caps:
            if wanted := dict(pod.requests).get(resource):
                used = sum_requests(each.requests for each, row in self.placed if nodes[row])[resource]
                most, reason = max(int(amount - used) // wanted, 0), f"have their {resource} guaranteed to other queues"
                yield Limit(np.where(nodes, most, UNLIMITED), reason, stepwise=most > 0, at_most=(nodes, most))

    def _prepare(self, step: str, pod: Member, names: Iterable[str]) -> dict[str, Any]:
        plugins, snapshot = self.profile.for_member(pod).plugins, self.snapshot
        return {
            name: state
            for name in names
            if (state := self._call(name, step, getattr(plugins[name], step), snapshot, pod)) is not None
        }

    def _filter(self, name: str, pod: Member, state: object) -> list[Limit]:
        limits = self.profile.for_member(pod).plugins[name].filter(self.snapshot, pod, state)
        return list(limits) if name in HARD_CONSTRAINTS else [self._checked(name, each) for each in limits]

    def _checked(self, plugin: str, limit: Limit) -> Limit:
        """Whatever is wrong with the limit must be raised here, where the error can name its plugin."""
        domains = None if limit.one_in_each is None else limit.one_in_each.astype(np.int64)
        at_most = limit.at_most and (limit.at_most[0].astype(np.bool_), int(min(limit.at_most[1], UNLIMITED)))
        arrays = (limit.room, domains, at_most[0] if at_most else None)
        if any(each is not None and each.shape != (len(self.nodes),) for each in arrays):
            raise ValueError("a Limit must have one entry for each node")
        reason = limit.reason if isinstance(limit.reason, str) else partial(self._reason, plugin, limit)
        return limit._replace(room=limit.counts, reason=reason, one_in_each=domains, at_most=at_most)

    def _score(self, plugin: Plugin, pod: Member, state: object, feasible: Mask) -> tuple[Floats, bool]:
        return np.where(feasible, plugin.score(self.snapshot, pod, state, feasible), 0), bool(plugin.spreads(state))

    def _reason(self, plugin: str, limit: Limit, nodes: Mask) -> str:
        return self._call(plugin, "filter", lambda: str(limit.reason_for(nodes)))

    def _call(self, plugin: str, step: str, hook: Callable[[*Args], T], *arguments: *Args) -> T:
        try:
            if self.profile.stopwatch is None:
                return hook(*arguments)
            with self.profile.stopwatch(plugin, step):
                return hook(*arguments)
        except Exception as error:
            raise PluginError(f"the plugin {plugin} failed: {type(error).__name__}: {error}") from error

    def _label_keys(self, members: Sequence[Member]) -> tuple[str, ...]:
        """The pod labels that some rule reads. Other labels are ignored, or an index would make each member a kind."""
        shapes = {id(pod.shape): pod.shape for pod in members}.values()
        footprints = [shape.footprint for shape in shapes] + [pod.footprint for pod in self.snapshot.newcomers()]
        residents = self.snapshot.residents
        wishes = [*residents.values("prefers"), *(wish for each in footprints for wish in each.preferences)]
        rules: list[PodTerm | Spread] = [
            *residents.values("repels"),
            *(wish.term for wish in wishes),
            *(term for each in footprints for term in each.repels),
            *(term for shape in shapes for term in shape.attracts),
            *(rule for shape in shapes for rule in shape.spreads),
        ]
        keys = {requirement.key for rule in rules for requirement in rule.selector or ()}
        return tuple(sorted(keys | self.profile.label_keys))


def room_under(limits: Iterable[Limit], size: int, within: Mask | None = None) -> Ints:
    """How many pods each node can take under all of the limits."""
    room = np.full(size, UNLIMITED) if within is None else np.where(within, UNLIMITED, 0)
    for limit in limits:
        np.minimum(room, limit.room if limit.room.dtype == np.int64 else limit.counts, out=room)
    return np.maximum(room, 0, out=room)
