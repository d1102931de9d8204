"""Chooses the next write for a gang, from the current state alone and without side effects.

No record is kept of which step a gang has reached, so a new leader carries on where the old one crashed. The order of
the steps is what makes a crash between any two of them safe:

    touch -> lift unwanted holds -> record the decision in the status -> stop, resume or repair -> hold
    -> placeholders -> resume a queued workload, or canary -> allocate devices and ask again
    -> name the victims and evict them, or release or bind a wave
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple, TypeVar

from abreast.api.grant import Grant
from abreast.api.model import Model
from abreast.api.objects import Key
from abreast.api.podgroup import Cause, Phase, PodGroupStatus
from abreast.control.bind_plugin import Binding
from abreast.control.release import claims, holds
from abreast.control.release.actions import (
    Action,
    AdoptWorkload,
    AskCanary,
    Bind,
    DeleteGroup,
    Displace,
    EndBindings,
    Evict,
    MarkDisrupted,
    PatchGroup,
    PatchWorkloads,
    Release,
    RemoveHelpers,
    Repair,
    ShortenGrace,
    Touch,
    Untrack,
    UpdateGrants,
    WriteStatus,
)
from abreast.control.release.start_timers import with_recorded_timers
from abreast.control.release.state import GangState
from abreast.control.release.view import View
from abreast.gang import disruption, grants, loss
from abreast.gang.attempt import was_given_up
from abreast.gang.declaration import implicit_update
from abreast.gang.messages import why_preempted
from abreast.gang.status import PlanResult, build_status
from abreast.placement.demand import VolumeChoice
from abreast.placement.fit.bounds import bounds_of
from abreast.workloads.workload import Workload

M = TypeVar("M", bound=Model)


class Decision(NamedTuple):
    action: Action | None
    report: WriteStatus | None = None
    """A status update that nothing waits for. These are rate-limited, and this one goes before `action` if it is due.
    """


def next_action(state: GangState, view: View, now: datetime) -> Decision:
    """Returns the gang's next write. `state` must have been assessed and planned against the current cache."""
    gang, placement = state.assessment.gang, state.placement
    if (drained := loss.drained_members(gang)) and not state.failure:  # it must come before the Job counts them
        return Decision(Untrack(drained))
    # These writes come before a reservation is given up, so that a delayed release or binding fails its precondition.
    first = _touch(state, view) or holds.lift_unwanted(state) or claims.free_unwanted(gang.pods, placement, view)
    if first and not state.failure:
        return Decision(first)

    recorded = gang.group.status
    status = build_status(state.assessment, _plan_result(state, view, None if first else state.ticket), now)
    if view.dropped_fields:  # or this status would be written again for ever
        status.attempt = status.attempt and _without(status.attempt, view.dropped_fields)
        status = _without(status, view.dropped_fields)
    write = WriteStatus(gang.group, status) if status != recorded else None
    is_decision = decisions(status) != decisions(recorded)
    may_wait = state.timers and now < state.timers.due and not state.failure
    if may_wait and decisions(with_recorded_timers(status, recorded)) == decisions(recorded):
        write, is_decision = None, False
    if first:  # the status may report that this write keeps failing, but must record no decision until it succeeds
        return Decision(first, None if is_decision else write)
    if is_decision and _is_pressing(state, recorded, status):
        return Decision(write)

    action = (
        end_bindings(gang.key, placement.assigned, view)
        or (None if _resumes_as_adopted(state) else adopt_workload(gang.queued, view))
        or _stop_or_repair(state, view)
        or holds.hold_members(state, view)
        or holds.sync_placeholders(state, status, view)
        or _evict_victims(state, view)
        or _release(state, view, now)
        or _tidy(state, view)
    )
    # Put off the status update while there is other work, so that it can't delay a release. But if a write keeps
    # failing, the message must say so.
    is_starting = bool(placement.wave) and not (view.canary.trouble or placement.volumes)
    is_busy = is_starting or not (action is None or isinstance(action, AskCanary))
    return Decision(action, write if state.failure or not is_busy else None)


def _without(model: M, fields: Collection[str]) -> M:
    return model.model_copy(update={name: None for name in fields if name in type(model).model_fields})


def decisions(status: PodGroupStatus) -> tuple[object, ...]:
    """Returns the parts of a status that must be recorded before they are acted on."""
    return (
        status.phase,
        status.observed_generation,
        status.attempt,
        status.reservation,
        status.spares,
        status.stop,
        status.preemption,
    )


def end_bindings(gang: Key, assigned: Mapping[str, str], view: View) -> EndBindings | None:
    """Returns a write for members reserved with the bind plugins that the plan has dropped, or that are now bound."""
    ended = [each for uid, each in view.reserved.get(gang, {}).items() if assigned.get(uid) != each.node]
    return EndBindings(gang, ended) if ended else None


def adopt_workload(workload: Workload | None, view: View) -> AdoptWorkload | None:
    """Returns the write that a queued workload needs, if any, before it may be resumed."""
    if not (workload and workload.queued and workload.gang and workload.suspended) or workload.outcome:
        return None
    if not workload.labelled:
        return AdoptWorkload(workload, workload.gang, workload)
    child = view.cache.gangs.workloads.child_of(workload)
    is_due = child and child.suspended and child.pod_sets and child.joins != workload.gang
    return AdoptWorkload(child, workload.gang, workload) if child and is_due else None


def _resumes_as_adopted(state: GangState) -> bool:
    """Whether one write will do both. Not for a custom resource, whose CRD might drop the labels and keep the rest.

    A webhook that sees this write suspends the Job again, and the usual resumption follows.
    """
    workload, placement = state.assessment.gang.queued, state.placement
    is_plain = workload and workload.kind.owns_pods and not (workload.labelled or workload.suspended_by)
    return bool(is_plain and placement.assigned and not placement.preemption)


def _touch(state: GangState, view: View) -> Touch | None:
    return None if state.touched == view.canary.epoch else Touch(holds.to_touch(state, view), view.canary.epoch)


def _is_pressing(state: GangState, recorded: PodGroupStatus, status: PodGroupStatus) -> bool:
    """Whether the status must be written at once, because other writes depend on it.

    That is not so for a gang that has only been created, is waiting or has timed out.
    """
    has_room = any(each.reservation or each.stop or each.preemption for each in (recorded, status))
    return has_room or bool(state.refusal or state.placement.draining) or status.phase == Phase.RUNNING


def _plan_result(state: GangState, view: View, ticket: int | None) -> PlanResult:
    placement, preemption, groups = state.placement, state.placement.preemption, view.cache.groups.records
    # Record victims only after the canary's answer, when no other pod can have taken the capacity that was already
    # free.
    if preemption and not _is_verified(state, view, ticket):
        preemption = state.assessment.gang.group.status.preemption
    return PlanResult(
        state.to_reserve,
        placement.no_fit,
        view.canary.trouble if ticket else None,
        state.failure,
        preemption if preemption and preemption.victims else None,
        state.place_in_line,
        view.cache.flavor_on if view.cache.queue_tree.flavors else None,
        {groups[key].uid: key for key in placement.lenders if key in groups},
        placement.backfills,
        state.priority(view.cache)[0],
        state.estimate if state.may_start_in_time else None,
        state.spare_nodes,
        placement.earmarks,
    )


def _is_verified(state: GangState, view: View, ticket: int | None) -> bool:
    """Whether kube-scheduler is known to have seen the gang's holds, or the gang does not rely on any."""
    return ticket <= view.canary.passed if ticket else not holds.needs_canary(state, view)


def _stop_or_repair(state: GangState, view: View) -> Action | None:
    assessment, gang = state.assessment, state.assessment.gang
    suspended = view.cache.gangs.workloads_suspended_for(gang.key)
    if gang.rules.max_grace and (pods := disruption.pods_to_hurry(gang, suspended=bool(suspended))):
        return ShortenGrace(pods, gang.rules.max_grace)
    if stop := assessment.status.stop:
        why = Cause(reason=stop.reason, message=f"its gang is being stopped: {stop.message}")
        if pods := disruption.pods_to_mark(gang):
            return MarkDisrupted(pods, why)
        if running := [each for each in disruption.workloads_to_suspend(gang) if not each.suspended]:
            return PatchWorkloads([(each, each.suspend(gang.key.name)) for each in running])
        return Evict(pods, why) if (pods := disruption.pods_to_evict(gang)) else None
    if suspended and was_given_up(assessment.status.attempt):
        return PatchWorkloads([(each, each.disown()) for each in suspended])
    # If a user has resumed a workload, only remove Abreast's annotation, so that their next suspension is left alone.
    attempt = assessment.status.attempt
    needs_room = not (assessment.active and attempt and attempt.waits_at_gate and not attempt.not_before)
    stays = {each.uid for each in suspended if each.suspended and (gang.spec.suspend or (each.queued and needs_room))}
    if resumed := [each for each in suspended if each.uid not in stays]:
        return PatchWorkloads([(each, each.resume()) for each in resumed])
    return Repair(gang.group, assessment.repairs) if assessment.repairs else None


def _evict_victims(state: GangState, view: View) -> Displace | None:
    """Evicts the individual pods among the recorded victims. A victim gang sees its name there and stops itself."""
    group, pods = state.assessment.gang.group, view.cache.pods.by_uid
    victims = group.status.preemption.victims if group.status.preemption else ()
    known = [(pod, why_preempted(each, pod.namespace, group.key)) for each in victims if (pod := pods.get(each.uid))]
    alive = [(pod, why) for pod, why in known if not (pod.terminating or pod.finished)]
    return Displace(alive) if alive else None


def _release(state: GangState, view: View, now: datetime) -> Action | None:
    """Returns the next step towards starting the current wave, the members that the plan allows to start now."""
    cache, gang, placement = view.cache, state.assessment.gang, state.placement
    if (workload := gang.queued) and placement.assigned and not placement.preemption:
        if workload.suspended and _resumes_as_adopted(state):
            return AdoptWorkload(workload, gang.key.name, workload, resume=True)
        if workload.suspended:
            return PatchWorkloads([(workload, workload.resume())]) if workload.suspended_by else None
        if gang.stand_ins:
            return None
    wave = [pod for pod in gang.waiting if pod.uid in placement.wave]
    if placement.obstructed or not (wave or placement.preemption):
        return None
    nodes = {placement.assigned[pod.uid] for pod in wave}
    if in_the_way := [
        pod for pods in cache.gangs.autoscaler_placeholders().values() for pod in pods if pod.node in nodes
    ]:
        return RemoveHelpers(in_the_way)
    if not _is_verified(state, view, state.ticket):
        return None if state.ticket else AskCanary()
    # Allocate only now that the cache shows kube-scheduler's earlier choices. This write needs another canary.
    if allocation := claims.allocate(gang.waiting, placement, view):
        return allocation
    if not wave or not claims.are_ready(wave, placement, view):
        return None
    if read := claims.read_neighbours(state, wave, view):
        return read
    grant = grants.terms_of(state.assessment, now, cache.queue_tree.paths.get(gang.spec.queue, ()))
    if bind := _bind(state, view, grant):
        return bind
    if placement.volumes:
        return None
    table = cache.occupancy.table
    bounds = {
        pod.uid: bounds_of(pod, placement.assigned[pod.uid], gang.spec, cache.queue_tree, table)
        for pod in wave
        if table and not pod.shape.pinnable
    }
    return Release(wave, placement.assigned, grant, bounds)


def _bind(state: GangState, view: View, grant: Grant) -> Bind | None:
    """Returns the next step for directly bound members. None is bound until all the gang's claims have volumes."""
    gang, placement = state.assessment.gang, state.placement
    volumes: dict[str, list[VolumeChoice]] = {}
    for choice in placement.volumes:
        volumes.setdefault(choice.pod, []).append(choice)
    bindings = [
        Binding(pod, placement.assigned[pod.uid], tuple(volumes.get(pod.uid, ())))
        for pod in gang.waiting
        if pod.direct and pod.uid in placement.assigned
    ]
    now = [] if placement.volumes else [each for each in bindings if each.pod.uid in placement.wave]
    reserved = view.reserved.get(gang.key, {})
    is_prepared = all(each.pod.uid in reserved for each in bindings)
    if is_prepared and not now and all(map(view.cache.is_being_bound, placement.volumes)):
        return None
    return Bind(gang.key, grant, bindings, now)


def _tidy(state: GangState, view: View) -> DeleteGroup | PatchGroup | UpdateGrants | None:
    """Updates an implicit PodGroup to match its pods, and running members' grants to match their PodGroup."""
    cache, gang = view.cache, state.assessment.gang
    groups = gang.workload.groups if gang.workload else None
    if groups is not None and not gang.pods and int(gang.key.name.rpartition("-")[2]) >= groups:
        return DeleteGroup(gang.group)
    if patch := implicit_update(gang, cache.queue_names(gang.key.namespace)):
        return PatchGroup(gang.group, patch)
    outdated = grants.outdated(state.assessment, state.accepted_growth, cache.queue_tree.paths.get(gang.spec.queue, ()))
    return UpdateGrants(outdated) if outdated else None
