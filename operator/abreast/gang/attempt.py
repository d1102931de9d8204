"""Begins and ends a gang's attempts, and counts the pods that finish during them.

An attempt is one use of a PodGroup: it begins when a new member appears, and ends when the members and their workloads
have ended. The functions here change the status in place, so the caller must pass its own copy.
"""

from collections import Counter
from datetime import datetime, timedelta

from abreast.api.config import Timing
from abreast.api.pod import Member
from abreast.api.podgroup import Attempt, AttemptOwner, Cause, Phase, PodGroupStatus, Tally
from abreast.gang.health import describe_failure, first_failures
from abreast.gang.membership import Gang
from abreast.gang.minimum import Minimum
from abreast.gang.run_time import close_run, ended_at
from abreast.workloads.registry import is_watched
from abreast.workloads.workload import Workload

# Keeps the status small when each member has its own owner. Owners that have no member left are dropped first.
_MAX_OWNERS = 100

OUT_OF_TIME, OUT_OF_REQUEUES = "MaxRuntimeExceeded", "MaxRequeuesExceeded"
GIVING_UP = (OUT_OF_TIME, OUT_OF_REQUEUES)  # after these stops its workload stays suspended


def begin(gang: Gang, status: PodGroupStatus, now: datetime, *, edited: bool) -> None:
    """Begins an attempt if there is a member that the last one did not have."""
    last = status.attempt
    leftovers = _counted(last) if last else set()
    fresh = [pod for pod in gang.members if _short_uid(pod) not in leftovers]
    if last and not edited and was_given_up(last):
        # A workload that can't be suspended replaces its pods at once. Those replacements must not start a new attempt.
        replacing = {owner.uid for owner in last.owners} - {
            each.uid for each in gang.workloads if each.kind.can_suspend
        }
        fresh = [pod for pod in fresh if not (pod.owner and pod.owner.uid in replacing)]
    times, queued = [pod.created for pod in fresh], gang.queued
    if queued and not queued.outcome and queued.uid not in {owner.uid for owner in (last.owners if last else ())}:
        times.append(queued.created)
        now = min(now, queued.seen_at or now)  # the PodGroups of a burst of workloads appear in any order
    if times:
        _begin(gang, status, min(times), now)


def follow_stage(gang: Gang, status: PodGroupStatus, now: datetime) -> None:
    """Begins an attempt, of the same age, for the pods that a workload creates once earlier ones have finished."""
    last, workload = status.attempt, gang.whole
    if last and workload and workload.pod_sets and not workload.outcome and workload.stage != (last.stage or 0):
        _begin(gang, status, last.started_at - timedelta(seconds=1), now)


def _begin(gang: Gang, status: PodGroupStatus, first: datetime, now: datetime) -> None:
    last = status.attempt
    status.attempt = Attempt(
        number=last.number + 1 if last else 1,
        # Creation timestamps have whole seconds, so the operator's clock orders gangs created in the same second.
        started_at=min(now, first + timedelta(seconds=1)),
        newest_member_at=first,
        stage=(gang.whole and gang.whole.stage) or None,
        tally=Tally(counted=_joined({_short_uid(pod) for pod in gang.finished})),
    )
    status.phase, status.reservation, status.stop = Phase.PENDING, None, None
    if last is None or last.ended_at:
        status.user, status.usage = gang.submitter, None
    _enrol(gang, status.attempt)


def is_over(gang: Gang, attempt: Attempt, now: datetime, timing: Timing) -> bool:
    """Returns whether the attempt has ended. Also records in it the members that have newly finished or joined."""
    _count_finished(gang, attempt)
    known = {owner.uid for owner in attempt.owners}
    if (workload := gang.whole) and workload.uid in known:
        _enrol(gang, attempt)
        return workload.outcome is not None
    veteran = gang.placed or any(
        pod.owner.uid in known if pod.owner else pod.created <= attempt.newest_member_at for pod in gang.members
    )
    if veteran or any(owner.outcome is None for owner in owners_of(gang, attempt)):
        attempt.idle_since = None
        _enrol(gang, attempt)
        return False
    if gang.members or gang.queued or all(is_watched(each) or each.uid in gang.owners for each in attempt.owners):
        return True
    attempt.idle_since = attempt.idle_since or now
    return now >= attempt.idle_since + timedelta(seconds=timing.unwatched_owner_seconds)


def end(gang: Gang, status: PodGroupStatus, attempt: Attempt, now: datetime) -> None:
    """Closes the attempt, and sets the gang's resulting phase and its cause."""
    if status.stop and status.stop.final:
        # Members that are still gated after the stop must not look like the start of a new attempt.
        attempt.tally.counted = _joined(_counted(attempt) | {_short_uid(pod) for pod in gang.members})
    if status.phase != Phase.TIMED_OUT:
        status.phase, attempt.cause = _verdict(gang, status, attempt)
    is_blamed = attempt.cause and attempt.cause.reason in ("JobFailed", "MembersFailed")
    if attempt.cause and is_blamed and (failed := first_failures(gang.finished)):
        attempt.cause = Cause(
            reason=attempt.cause.reason, message=f"{attempt.cause.message}; {describe_failure(failed[-1])}"
        )
    attempt.tally.succeeded = succeeded(gang, attempt)[0]
    attempt.ended_at = now
    close_run(attempt, ended_at(gang, now))
    attempt.waiting_since = attempt.incomplete_since = attempt.stranded_since = attempt.shortfall = None
    attempt.idle_since = attempt.not_before = attempt.promoted_at = attempt.running_minimum = None
    attempt.resumed_at = attempt.stages_since = attempt.observed_pods = attempt.destination = attempt.disrupted = None
    status.stop = None


def forget_successes(gang: Gang, attempt: Attempt) -> None:
    """Called for a stopped gang, whose workload may run its finished pods again."""
    if gang.whole and gang.whole.suspended and not gang.whole.kind.description.keeps_succeeded:
        attempt.tally.succeeded, attempt.tally.succeeded_by_role = 0, None


def was_given_up(attempt: Attempt | None) -> bool:
    return bool(attempt and attempt.ended_at and attempt.cause and attempt.cause.reason in GIVING_UP)


def owners_of(gang: Gang, attempt: Attempt) -> list[Workload]:
    """Returns the workloads that own the attempt's pods, if they are of a watched kind and still exist."""
    return [gang.owners[owner.uid] for owner in attempt.owners if owner.uid in gang.owners]


def succeeded(gang: Gang, attempt: Attempt) -> tuple[int, Counter[str]]:
    """Returns how many members have succeeded, in total and by role.

    The workloads' own counts are used too, since they include pods that came and went while the operator was down.
    """
    reported: Counter[str] = Counter()
    for owner in owners_of(gang, attempt):
        if owner.succeeded:
            reported[owner.role] += owner.succeeded
    tally = attempt.tally
    return max(tally.succeeded, reported.total()), reported | Counter(tally.succeeded_by_role)


def minimum(gang: Gang, attempt: Attempt) -> Minimum:
    """Returns how many live members the gang needs now.

    This is the spec's minimum, lowered so that the gang does not wait for pods that will never be created, such as
    replacements for members that have succeeded.
    """
    needed = Minimum(gang.spec.min_member, gang.spec.min_role_member).minus(*succeeded(gang, attempt))
    if gang.serving_elsewhere and needed.total:  # during a rollout, the old version's pods count towards the minimum
        needed = Minimum(max(needed.total - gang.serving_elsewhere, 1), needed.roles)
    owners = owners_of(gang, attempt)
    knows_all_owners = (
        0 < len(attempt.owners) < _MAX_OWNERS
        and all(map(is_watched, attempt.owners))
        and all(pod.owner for pod in gang.members)
        and (gang.workload is None or gang.workload.kind.owns_pods)
    )
    if not attempt.ran_at or not knows_all_owners or any(owner.outcome == "Failed" for owner in owners):
        return needed
    wanted: Counter[str] = Counter()
    for owner in owners:
        wanted[owner.role] += owner.wanted if owner.outcome is None else 0
    return needed.at_most(wanted.total(), wanted)


def _verdict(gang: Gang, status: PodGroupStatus, attempt: Attempt) -> tuple[Phase, Cause]:
    """Returns the phase that an ended attempt leaves the gang in, and why."""
    owners = owners_of(gang, attempt)
    done, failed = succeeded(gang, attempt)[0], attempt.tally.failed
    counts = f"{done} succeeded, {failed} failed"
    if status.stop and status.stop.final:
        return Phase.FAILED, Cause(reason=status.stop.reason, message=f"stopped: {status.stop.message}")
    owners = [gang.whole] if gang.whole and gang.whole.outcome else owners
    for owner in owners:
        if owner.outcome == "Failed":
            message = f"the {owner.kind.name} {owner.name} failed ({counts}): {owner.failure}".removesuffix(": ")
            return Phase.FAILED, Cause(reason="JobFailed", message=message)
    owners_complete = 0 < len(attempt.owners) == sum(owner.outcome == "Succeeded" for owner in owners)
    owners_complete |= bool(gang.whole and gang.whole.outcome == "Succeeded")
    # An owner of a kind that is not watched may delete the workers once a launcher pod has succeeded.
    wound_up = done > 0 and not failed and not all(map(is_watched, attempt.owners))
    if done >= gang.spec.min_member or owners_complete or wound_up:
        return Phase.SUCCEEDED, Cause(reason="Completed", message=f"all members have ended: {counts}")
    if failed:
        return Phase.FAILED, Cause(reason="MembersFailed", message=f"all members have ended: {counts}")
    cause = Cause(reason="MembersDeleted", message=f"the members were deleted ({counts})")
    return Phase.FAILED if attempt.ran_at or done else Phase.PENDING, cause


def _enrol(gang: Gang, attempt: Attempt) -> None:
    """Records the current members' owners, and the newest member's creation time, in the attempt."""
    attempt.newest_member_at = max([attempt.newest_member_at, *(pod.created for pod in gang.members)])
    whole = [gang.whole.reference] if gang.whole else []
    present = dict.fromkeys([*whole, *(pod.owner for pod in gang.members if pod.owner)])
    known = {owner.uid for owner in attempt.owners}
    attempt.owners += [AttemptOwner(**ref._asdict()) for ref in present if ref.uid not in known]
    if len(attempt.owners) > _MAX_OWNERS:
        alive = {ref.uid for ref in present}
        attempt.owners = sorted(attempt.owners, key=lambda owner: owner.uid not in alive)[:_MAX_OWNERS]


def _count_finished(gang: Gang, attempt: Attempt) -> None:
    tally, counted = attempt.tally, _counted(attempt)
    by_role = Counter(tally.succeeded_by_role)
    for pod in gang.finished:
        if _short_uid(pod) in counted:
            continue
        if pod.phase == "Failed":
            tally.failed += 1
            continue
        # A suspended Job may miss the success of a pod that it is deleting, and run it again. Its own count decides.
        owner = gang.owners.get(pod.controller or "")
        if owner and owner.kind.tracking_finalizer and (owner.suspended or gang.group.status.stop):
            continue
        tally.succeeded += 1
        if pod.role in gang.spec.min_role_member:
            by_role[pod.role] += 1
    tally.succeeded_by_role = dict(by_role) or None
    tally.counted = _joined({_short_uid(pod) for pod in gang.finished})


def is_counted(pod: Member, attempt: Attempt | None) -> bool:
    """Whether the attempt's tally already lists this pod."""
    return attempt is not None and _short_uid(pod) in (attempt.tally.counted or "")


def _short_uid(pod: Member) -> str:
    """A prefix of the pod's UID, which identifies the pod in the tally and keeps the status small."""
    return pod.uid[:8]


def _counted(attempt: Attempt) -> set[str]:
    return set((attempt.tally.counted or "").split())


def _joined(marks: set[str]) -> str | None:
    return " ".join(sorted(marks)) or None
