"""Compares a gang's members with its workload's pod sets: which have yet to be created, and which come later.

A later member, such as a launcher that waits for its workers, is not needed for the gang to start. But the gang starts
only with room for it, and once it is bound the gang needs it like any other.
"""

from collections import Counter
from functools import cached_property

from abreast.api.pod import Member
from abreast.api.podgroup import Attempt, ObservedPod
from abreast.gang.attempt import succeeded
from abreast.gang.expected import Expectation
from abreast.gang.membership import Gang
from abreast.gang.minimum import Minimum
from abreast.gang.stand_ins import StandIns

_MAX_OBSERVED = 32


class Stages:
    def __init__(self, gang: Gang, attempt: Attempt) -> None:
        self._gang, self._attempt, self._sets = gang, attempt, [each.pod_set for each in gang.templates]
        self.has_later = any(each.first < each.count for each in self._sets)

    def minimum(self, whole: Minimum) -> Minimum:
        """Returns the part of the minimum that the gang needs in order to start, or `whole` once it runs."""
        gang, workload, runs = self._gang, self._gang.workload, self._attempt.running_since
        if self._attempt.ran_at and any(each.least is not None for each in self._sets):
            whole = whole.at_most(self._least.total(), self._least)
        if workload is None or not self._sets or (runs and gang.placed):
            return whole
        if self.has_later or workload.idle_roles:
            whole = whole.at_most(self._first.total(), self._first)
        # A Job whose minimum has already succeeded is still resumed only when one pod fits.
        return Minimum(1) if whole.met and workload.queued and not runs else whole

    def uncreated(self, minimum: Minimum) -> list[Member]:
        """Returns a stand-in for each member of the minimum that a queued workload will create once it is resumed."""
        gang, workload = self._gang, self._gang.workload
        if not (workload and workload.queued) or workload.is_held_by_user or self._attempt.waits_at_gate:
            return []
        if gang.placed or self._attempt.running_since:
            return []
        missing = minimum.after([pod for each, members in self._matched for pod in members[: each.pod_set.first]])
        candidates = [
            pod
            for each, members in self._matched
            for pod in each.absent(
                range(each.pod_set.first), members, min(each.pod_set.first - len(members), missing.size)
            )
        ]
        needed = missing.choose(pod.role for pod in candidates)
        return [pod for pod, is_needed in zip(candidates, needed, strict=True) if is_needed]

    def later(self) -> Expectation:
        """Returns the later members that exist, and a stand-in for each of the others."""
        spec, expectation = self._gang.spec, Expectation()
        done = succeeded(self._gang, self._attempt)[1]
        places = Minimum(spec.min_member, spec.min_role_member).size - self._first.total()
        for each, members in self._matched:
            first, count = each.pod_set.first, each.pod_set.count
            came = members[first:count][: max(places, 0)]
            left = min(count - max(len(members), first) - done[each.pod_set.role], places - len(came))
            absent = each.absent(range(first, count), members, left)
            expectation.arrived.extend(came)
            expectation.absent.extend(absent)
            places -= len(came) + len(absent)
        return expectation

    def observed(self) -> list[ObservedPod] | None:
        """Returns the record of the members that wait, with what was recorded earlier for the other sets."""
        seen = {each.template: each for each in self._attempt.observed_pods or ()}
        for each, members in self._matched:
            if members and members[0].gated:
                found = each.observe(members[0])
                seen[found.template] = found
        return list(seen.values())[-_MAX_OBSERVED:] or None

    @cached_property
    def _least(self) -> Counter[str]:
        """How few pods of each role the workload may scale itself down to."""
        least: Counter[str] = Counter()
        for each in self._sets:
            least[each.role] += each.count if each.least is None else each.least
        return least

    @cached_property
    def _first(self) -> Counter[str]:
        """How many pods of each role are created at the start."""
        first: Counter[str] = Counter()
        for each in self._sets:
            first[each.role] += each.first
        return first

    @cached_property
    def _matched(self) -> list[tuple[StandIns, list[Member]]]:
        """Each pod set with its members, in rank order."""
        matched = [(each, list[Member]()) for each in self._gang.templates]
        keys = sorted({key for each in self._sets for key in each.selector})
        by_kind: dict[tuple[str | None, ...], list[tuple[StandIns, list[Member]]]] = {}
        for pair in matched:
            by_kind.setdefault((pair[0].pod_set.role, *map(pair[0].pod_set.selector.get, keys)), []).append(pair)
        for pod in self._gang.members:
            exact, plain = (pod.role, *map(pod.labels.get, keys)), (pod.role, *[None] * len(keys))
            if pairs := by_kind.get(exact) or by_kind.get(plain):
                next((pods for each, pods in pairs if len(pods) < each.pod_set.count), pairs[-1][1]).append(pod)
        return matched
