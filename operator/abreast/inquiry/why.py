"""Explains why a gang is waiting, and what would let it start."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from abreast.api.objects import Key, Raw, timestamp
from abreast.api.pod import Member, Pod
from abreast.api.podgroup import Phase
from abreast.api.quantity import format_amount
from abreast.api.slot import Slot
from abreast.api.tenants import shown_to
from abreast.control.release.state import GangState
from abreast.gang.attempt import was_given_up
from abreast.gang.minimum import Minimum
from abreast.gang.status import PlanResult, build_status
from abreast.inquiry.funnel import funnels
from abreast.inquiry.subject import Subject, summary
from abreast.inquiry.suggestions import Suggestions
from abreast.inquiry.times import estimated, recorded_times, time_slice
from abreast.inquiry.what_if import WhatIf
from abreast.inquiry.why_words import OUT_OF_TIME
from abreast.placement.demand import Demand, Placement
from abreast.placement.flavors import name_of
from abreast.placement.inputs import PlanMemo
from abreast.placement.pending.plan import Plan
from abreast.placement.plugin import PluginError
from abreast.placement.policy import GUARANTEED, Headroom
from abreast.placement.queues.line import all_places
from abreast.placement.queues.tree import ROOT, QueueTree
from abreast.placement.session import Session


def why(world: WhatIf, subject: Subject) -> Raw:
    key = subject.gang(world.cache)
    world.gang_changed(key)
    plan = world.plan([key])
    state, group = world.state(key), world.cache.groups.records[key]
    recorded, placement = state.assessment.gang.group.status, state.placement
    answer = (
        summary(key, recorded) | recorded_times(recorded) | {"members": _members(state), "now": timestamp(world.now)}
    )
    if group.spec.spares and recorded.phase not in (Phase.SUCCEEDED, Phase.FAILED):
        answer["spares"] = {"wanted": group.spec.spares, "nodes": recorded.spares or []}
    answer |= time_slice(state.admitted(world.cache, world.now), world.cache)
    if recorded.phase is None:
        status = build_status(state.assessment, PlanResult(placement.assigned, placement.no_fit), world.now)
        answer |= summary(key, status) | {
            "note": "no operator has looked at it yet; `kubectl abreast doctor` may say why"
        }
    elif world.gang_cache.has_long_backlog and recorded.phase == Phase.WAITING and _is_refused(state):
        # In a long backlog the recorded message and place may be old.
        result = PlanResult(no_fit=placement.no_fit, failure=state.failure, place_in_line=state.place_in_line)
        answer |= summary(key, build_status(state.assessment, result, world.now))

    if was_given_up(recorded.attempt) and state.assessment.gang.queued:
        answer["note"] = f"`kubectl abreast resume {key.name} -n {key.namespace}` queues it again"

    # A gang that has timed out, is suspended or is backing off is explained as if it were queued.
    resting = not state.assessment.wants_room and recorded.phase in (Phase.WAITING, Phase.TIMED_OUT)
    spec = group.spec.model_copy(update={"suspend": False, "schedule_deadline": None})
    revived = replace(group, generation=group.generation + 1, spec=spec)
    with world.trying([(world.cache.groups, revived)] if resting else []):
        if resting:
            plan = world.plan([key])
        if key in plan.placements:
            if key in plan.in_line and not (resting or recorded.estimated_start):
                answer |= estimated(world.estimates({key}).get(key))
            answer |= _prospects(world, plan, key)
    return answer


def _is_refused(state: GangState) -> bool:
    placement = state.placement
    return bool(placement.no_fit) and not (placement.assigned or state.assessment.gang.group.status.reservation)


def _members(state: GangState) -> list[Raw]:
    assessment = state.assessment
    present: list[Member] = assessment.gang.present
    missing = assessment.minimum.after(present) if assessment.status.phase != Phase.SUCCEEDED else Minimum(0)
    have, bound = (
        Counter(pod.role for pod in present if not pod.is_stand_in),
        Counter(pod.role for pod in assessment.gang.bound),
    )
    rows = [
        {
            "role": "",
            "needed": assessment.minimum.size,
            "present": len(present) - len(assessment.gang.stand_ins),
            "bound": bound.total(),
            "missing": missing.size,
        }
    ]
    return rows + [
        {
            "role": role,
            "needed": needed,
            "present": have[role],
            "bound": bound[role],
            "missing": missing.roles.get(role, 0),
        }
        for role, needed in sorted(assessment.minimum.roles.items())
    ]


def _share_a_limit(tree: QueueTree, one: str, other: str) -> bool:
    return bool(tree.guarantee[ROOT]) or not set(tree.paths.get(one, ())).isdisjoint(tree.paths.get(other, ()))


def _in_the_way(world: WhatIf, placement: Placement, queue: str) -> list[Raw]:
    """List the pods that the gang waits for: its preemption victims, and terminating pods on its planned nodes.

    `until` is the end of a pod's grace period.
    """
    cache, pods = world.cache, list[Pod]()
    for victim in placement.victims:
        single = cache.pods.by_uid.get(victim.uid)
        pods += [single] if single else cache.gangs.pods_of(Key(victim.namespace, victim.name))
    pods += [pod for node in set(placement.assigned.values()) for pod in cache.pods_on(node) if pod.terminating]
    if not (placement.lenders or any(pod.node and not pod.finished for pod in pods)):  # it waits for a queue's limit
        rivals = (
            each for each in world.gang_cache.admitted if _share_a_limit(cache.queue_tree, queue, each.spec.queue)
        )
        pods = [pod for each in rivals for pod in cache.gangs.pods_of(each.key) if pod.terminating]
    return [
        {
            "pod": shown_to(world.reader, key),
            "node": pod.node,
            "until": pod.deletion_deadline and timestamp(pod.deletion_deadline),
        }
        for key, pod in sorted({pod.key: pod for pod in pods if pod.node and not pod.finished}.items())
    ]


def _first_claims(world: WhatIf, plan: Plan, ahead: list[Key], key: Key, nodes: set[str]) -> list[Key]:
    """The gangs that keep any of its `nodes` or limits before its turn, and those that are ahead of it in its queue."""
    queue, backlog = world.state(key).assessment.gang.spec.queue, world.gang_cache.backlog
    path = world.cache.queue_tree.paths.get(queue, ())
    found = [
        each
        for each in ahead
        if not nodes.isdisjoint(plan.placements[each].draining.values())
        or any(mark.queue in path for mark in plan.placements[each].earmarks)
        or world.state(each).assessment.gang.spec.queue == queue
    ]
    if key not in plan.in_line or plan.placements[key].keeps_its_turn:
        return found
    own = plan.in_line | {each.key: each for each in backlog.orders.get(queue, ())}
    orders = [order for each, order in own.items() if world.state(each).assessment.gang.spec.queue == queue]
    places = dict(all_places(orders, partial(plan.turn_of, queue)))
    first = (each for each in places if each in plan.placements and plan.placements[each].keeps_its_turn)
    return list(dict.fromkeys([*found, *first, *islice(places, places[key] - 1)]))


def _limits(session: Session, ways: Iterable[Demand]) -> list[Raw]:
    stated = (
        (each.resource, format_amount(each.resource, wanted), f"the queue {each.limit}", wanted > each.amount)
        for way in ways
        for each in _distinct(session.headroom(way))
        if (wanted := way.total[each.resource]) and not math.isinf(each.amount)
    )
    return [dict(zip(("resource", "wanted", "limit", "exceeded"), each, strict=True)) for each in dict.fromkeys(stated)]


def _distinct(limits: list[Headroom]) -> Iterator[Headroom]:
    """What guarantees leave is at most what a capability does, so it says nothing more if the two are the same."""
    capabilities = {(each.resource, max(each.amount, 0)) for each in limits if each.queue}
    return (each for each in limits if each.reason != GUARANTEED or (each.resource, each.amount) not in capabilities)


def _prospects(world: WhatIf, plan: Plan, key: Key) -> Raw:
    placement, demand = plan.placements[key], world.state(key).demand(world.cache)
    if placement.preemption:
        return {"fitsNow": False, "waitsFor": _in_the_way(world, placement, demand.spec.queue)}
    if placement.assigned:
        return {"fitsNow": True}
    turns = list(plan.placements)
    ahead = [each for each in turns[: turns.index(key)] if each in plan.in_line]
    drained: defaultdict[str, Counter[Slot]] = defaultdict(Counter)
    for each in ahead:
        if nodes := plan.placements[each].draining:
            drained[shown_to(world.reader, each)] += world.state(each).demand(world.cache).slots(nodes)
    session = Session(world.gang_cache.inputs(world.now), world.rules, PlanMemo())
    ways: dict[str, Demand] = {}
    for choice in () if session.flavors.refusal(demand) else session.flavors.choices(demand):
        if "+" not in name_of(choice) or not ways:  # a mix of flavors would only repeat each one's funnel
            ways.setdefault(name_of(choice), session.flavors.tried(demand, choice))
    queue: Raw = {
        "name": demand.spec.queue,
        "place": world.state(key).place_in_line,
        "limits": [],
        "earmarks": [each.to_raw() for each in placement.earmarks],
        "ahead": [],
    }
    answer: Raw = {"fitsNow": False, "queue": queue}
    try:
        rows = (row for way in ways.values() for row in np.flatnonzero(session.if_empty.eligible(way)))
        first_claims = _first_claims(world, plan, ahead, key, {session.nodes.names[row] for row in rows})
        queue["ahead"] = [shown_to(world.reader, each) for each in first_claims]
        queue["limits"] = _limits(session, ways.values())
        answer["funnels"] = [
            each | ({"flavor": name} if name else {})
            for name, way in ways.items()
            for each in funnels(session, way, drained)
        ]
        suggestions = Suggestions(world, session, demand, list(ways.values()), len({*ahead, *first_claims}))
        answer["suggestions"] = suggestions.find()
    except PluginError as error:
        is_known = placement.no_fit and placement.no_fit.message == str(error)
        return answer if is_known else answer | {"note": str(error)}
    return answer | ({"note": OUT_OF_TIME} if suggestions.is_out_of_time else {})
