"""What the leader keeps in memory about a gang between turns of the cycle. A new leader needs none of it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from abreast.api.objects import Key
from abreast.api.pod import Member, Pod, pod_slots, unsized_slots
from abreast.api.podgroup import Cause, EstimateBasis, Phase, PodGroupSpec, PodGroupStatus
from abreast.api.quantity import Amounts, sum_requests
from abreast.api.queue import DEFAULT_QUEUE, QueueSpec
from abreast.api.slot import Slot, total_of
from abreast.cluster.cache import Cache
from abreast.control.release.spans import Trace
from abreast.control.release.start_timers import StartTimers
from abreast.gang import reservation, run_time
from abreast.gang.assessment import Assessment
from abreast.gang.declaration import named_queue
from abreast.gang.grants import growth, recorded_parents
from abreast.gang.membership import rank_order
from abreast.gang.minimum import Minimum
from abreast.gang.status import reserve
from abreast.placement.demand import Demand, Placement, quota_usage
from abreast.placement.framework.queue_limits import BUDGET_SPENT, OVER_USER_LIMIT
from abreast.placement.queues.usage import AdmittedGang


@dataclass
class GangState:
    """A gang's latest assessment and placement, and the progress of its writes."""

    assessment: Assessment
    placement: Placement = field(default_factory=Placement)
    assigned_as: int = 0  # see `Demand.assigned_as`
    place_in_line: int | None = None  # the gang's position among those waiting in its queue
    ticket: int | None = None  # from `Canary.ask`; reset whenever the gang's holds change
    further_canaries: int = 0  # how many more must be answered before `ticket` counts
    read_claims: frozenset[Key] = frozenset()  # other pods' claims that have been read since its own were allocated
    refusal: str | None = None  # why a hold, release or binding was refused, kept until the status records it
    failure: Cause | None = None  # why the last write failed, for the status message
    status_written_at: float = 0
    status_turn: float | None = None  # when the next rate-limited status update may be written
    place_turn: float = 0  # likewise, for a change of its place in line alone
    planned: bool = True  # false from an assessment that needs a new plan until that plan is made
    # The count of kube-scheduler restarts when the pods were last touched; `None` if earlier writes may still be in
    # flight.
    touched: int | None = None
    asking_since: datetime | None = None  # when the gang began to ask an autoscaler for nodes
    earmarked_in_vain_under: list[tuple[str, QueueSpec]] | None = None  # its queue and those above it, as they were
    # The extra requests from resizing members that a plan has accepted.
    accepted_growth: Counter[str] = field(default_factory=Counter)
    estimate: tuple[datetime, EstimateBasis] | None = None  # when it is expected to start
    estimate_awaits: Key | None = None  # the gang that the estimate names
    spare_nodes: list[str] | None = None  # as the last plan wants them, until the status records that
    timers: StartTimers | None = None
    trace: Trace = field(default_factory=Trace)
    writes_paid_at: float = 0  # when its status writes so far would have ended at the rate that a gang may keep up

    @property
    def is_firm(self) -> bool:
        """Whether the capacity charged to the gang is committed to it.

        If not, the gang is only collecting capacity as it frees up, and a gang ahead of it may still take that.
        """
        gang = self.assessment.gang
        return bool(self.placement.assigned or gang.group.status.reservation or self.assessment.started)

    @property
    def is_barred_for_now(self) -> bool:
        """Such a gang has no place in line, but time will give it one."""
        cause = self.placement.no_fit
        return cause is not None and cause.reason in (OVER_USER_LIMIT, BUDGET_SPENT)

    @property
    def may_start_in_time(self) -> bool:
        """Whether waiting can help the gang, so that it may have an estimate."""
        return not self.placement.barred or self.is_barred_for_now

    @property
    def does_demand_follow_queue(self) -> bool:
        """Whether a change of its Queue may change `demand`, through `has_earmarked_in_vain` or `sliced_at`."""
        return bool(self.earmarked_in_vain_under or self.assessment.status.stops)

    @property
    def began(self) -> datetime | None:
        """When the current attempt began, if the recorded status did not yet show it at the last assessment."""
        attempt, recorded = self.assessment.status.attempt, self.assessment.gang.group.status.attempt
        is_new = attempt and not attempt.ended_at and not (recorded and recorded.number == attempt.number)
        return attempt.started_at if attempt and is_new else None

    def forget_outdated_spares(self, before: PodGroupStatus) -> None:
        """The plan's spares end once they are recorded, or the reservation has changed: a member may have taken one."""
        assessment, recorded = self.assessment, self.assessment.gang.group.status
        if self.spare_nodes is not None and (
            not (assessment.missing.met and assessment.started)
            or self.spare_nodes == (recorded.spares or [])
            or before.reservation != recorded.reservation
        ):
            self.spare_nodes = None

    def slots(self) -> Counter[Slot]:
        """Returns the capacity to charge to the gang until its status and its pods show the placement."""
        assessment, gang, assigned = self.assessment, self.assessment.gang, self.placement.assigned
        recorded = gang.group.status
        if not self.placement.preemption and (self.spare_nodes or (recorded.spares and assessment.started)):
            # A spare that is new, or has come back, is charged before it is recorded.
            return self._wanted() + self._beside_wanted()
        slots = pod_slots(gang.placed if assigned else ())
        slots.update(Slot(assigned[pod.uid], pod.requests) for pod in assessment.candidates if pod.uid in assigned)
        if self.placement.preemption:  # it may be waiting for the very room of its terminating pods
            return slots
        if assessment.wants_room and not (assessment.started or recorded.preemption) and gang.occupied:
            # The plan may not cover its reservation: a leader may be new, or a pod may have replaced its stand-in.
            return (slots | reservation.slots(recorded.reservation)) + gang.occupied
        slots.update(self._beside_wanted())
        return slots

    def _beside_wanted(self) -> Counter[Slot]:
        """What its other pods occupy, such as terminating ones, unless that is kept for members that have no node."""
        gang = self.assessment.gang
        is_apart = self.placement.assigned or (gang.spec.spares and self.assessment.missing.met)
        return gang.occupied - pod_slots(gang.placed) if is_apart else Counter()

    def demand(self, cache: Cache) -> Demand:
        """Returns what the gang asks of the planner."""
        assessment, gang = self.assessment, self.assessment.gang
        attempt = assessment.status.attempt
        assert attempt is not None
        # After the operator restarts, the members' nominations or the placeholders show the planned nodes.
        held = {pod.uid: pod.nominated for pod in gang.waiting if pod.nominated}
        if not (held or self.placement.no_fit or self.is_firm):
            held = _held_by(cache.gangs.placeholders_of(gang.key), assessment.candidates)
        earlier = self.placement.assigned or self.placement.draining or held
        known = {pod.uid for pod in assessment.candidates}
        running = assessment.status.phase == Phase.RUNNING
        priority, preempts = self.priority(cache)
        victims = self.placement.victims
        stops = assessment.status.stops or ()
        return Demand(
            key=gang.key,
            spec=gang.spec,
            priority=priority,
            since=attempt.started_at,
            members=gang.waiting,
            minimum=assessment.missing,
            placed=gang.placed,
            stand_ins=assessment.expectation.absent,
            arrived={pod.uid for pod in assessment.expectation.arrived},
            half_released=assessment.started and not running,
            running=running,
            own=cache.ledger.charged(gang.key) - gang.occupied,
            kept={uid: node for uid, node in earlier.items() if uid in known},
            avoid=attempt.avoid_nodes or (),
            spare_nodes=gang.group.status.spares or (),
            reserved=self.is_firm,
            preempts=preempts,
            preemption=cache.gangs.with_names(gang.group.status.preemption),
            asking=bool(self.placement.wanted),
            asking_since=self.asking_since,
            has_earmarked_in_vain=(then := self.earmarked_in_vain_under) is not None
            and then == cache.queue_tree.lineage(gang.spec.queue),
            setbacks=attempt.setbacks,
            user=assessment.status.user or gang.key.namespace,
            deadline=gang.deadline,
            stop_seconds=gang.stop_seconds,
            can_requeue=gang.can_requeue,
            ran_seconds=attempt.ran_seconds or 0,
            promoted_at=None if running else attempt.promoted_at,
            lenders=self._lenders(),
            backfills=self.placement.backfills or bool(attempt.backfilled),
            sliced_at=self._sliced_at(cache),
            preempted_runs=tuple((each.at, each.ran_seconds or 0) for each in stops if each.reason == "Preempted"),
            exceeded_shares=self.placement.exceeded_shares,
            assigned_as=self.assigned_as if self.placement.preemption else 0,
            chosen_victims=tuple(Key(each.namespace, each.name) for each in victims if each.kind == "PodGroup"),
            chosen_pods={each.uid for each in victims if each.kind == "Pod"},
        )

    def admitted(self, cache: Cache, now: datetime) -> AdmittedGang | None:
        """Returns the gang as its queue's accounting and preemption see it, or `None` if it has no capacity."""
        assessment, gang, attempt = self.assessment, self.assessment.gang, self.assessment.status.attempt
        occupied = gang.occupied
        charged = occupied if assessment.wants_room and not self.is_firm else cache.ledger.charged(gang.key)
        if not charged:
            return None
        # A shortcut for the usual case: if pods occupy all of the gang's capacity, none is about to be given up.
        may_lapse = (assessment.started or not assessment.wants_room) and not dict.__eq__(charged, occupied)
        # It is charged for more slots than its plan has, if that has any, so for the ones that it leaves too.
        is_moving = 0 < len(self.placement.assigned) < charged.total() - occupied.total()
        is_moving |= bool(self.placement.no_fit and not (self.placement.assigned or may_lapse or assessment.started))
        given_up = charged - self._still_needed() if may_lapse or is_moving else Counter()
        since, limit = attempt.running_since if attempt else None, run_time.limit(gang, attempt)
        runs_on = gang.leftovers or any(pod.pin for pod in gang.placed)
        if runs_on and not (since or self.is_firm or assessment.status.stop):
            # Their workload has ended, or the PodGroup was recreated with a higher minimum than they meet.
            return admitted_orphans(gang.key, cache, gang.spec)
        starting, recorded = self.placement.arrivals(gang.waiting), gang.group.status
        return AdmittedGang(
            key=gang.key,
            uid=gang.group.uid,
            spec=gang.spec,
            priority=self.priority(cache)[0],
            slots=charged,
            unsized=unsized_slots(
                [*gang.pods, *gang.stand_ins, *assessment.expectation.absent], self.placement.assigned
            ),
            lapsing=self._without_holds(given_up) if may_lapse else Counter(),
            moved_from=given_up if is_moving else Counter(),
            members=gang.placed + gang.leftovers,
            minimum=assessment.minimum,
            running_since=since,
            ends_at=(since or now) + timedelta(seconds=limit) if limit else None,
            stop=assessment.status.stop.reason if assessment.status.stop else None,
            arriving=frozenset(starting.union(pod.pin for pod in gang.placed if pod.pin and not pod.node)),
            exposed=cache.ledger.exposed(gang.key) if assessment.wants_room else Counter(),
            reclaimed=bool(attempt and attempt.reclaimed),
            suspendable=gang.suspendable,
            kept=self._kept(charged - occupied)
            if since or assessment.expectation.absent or gang.stand_ins
            else Counter(),
            grown=growth(gang.placed),
            parents=recorded_parents(gang.pods),
            unchecked=any(pod.shape.counts_domains and pod.pin and pod.pin != pod.node for pod in gang.bound),
            preemption=cache.gangs.with_names(gang.group.status.preemption),
            user=assessment.status.user or gang.key.namespace,
            stop_seconds=gang.stop_seconds,
            can_requeue=gang.can_requeue,
            ran_seconds=(attempt and attempt.ran_seconds) or 0,
            waited_seconds=run_time.waited_seconds(attempt) if attempt else 0,
            promoted_at=attempt.promoted_at if attempt else None,
            awaited=charged - occupied if self.placement.preemption and not assessment.started else None,
            assigned_as=self.assigned_as,
            of_last_run=Counter() if assessment.started else occupied,
            planned_victims=self.placement.victims,
            replaced_on=self._replaced_on() if since and not assessment.missing.met else (),
            is_finishing=gang.is_finishing,
            moved_at=max((each.at for each in assessment.status.stops or () if each.reason == "Moved"), default=None),
            destination=reservation.slots(attempt.destination if attempt else None),
            spares=assessment.spares if since and assessment.keeps_room else (),
            spare_nodes=(recorded.spares or ()) if self.spare_nodes is None else self.spare_nodes,
            spare_slots=reservation.slots(
                [each for each in recorded.reservation or () if each.role == reservation.SPARE]
            ),
            avoid=(attempt and attempt.avoid_nodes) or (),
            lenders=self._lenders(),
            backfills=self.placement.backfills or bool(attempt and attempt.backfilled),
        )

    def _still_needed(self) -> Counter[Slot]:
        return self.assessment.gang.occupied | (self._wanted() + self._beside_wanted())

    def _replaced_on(self) -> list[str]:
        gang, planned = self.assessment.gang, () if self.placement.preemption else self.placement.assigned.values()
        vacant = reservation.slots(gang.group.status.reservation) - pod_slots(gang.placed)
        return list(planned or (slot.node for slot in vacant.elements()))

    def _without_holds(self, slots: Counter[Slot]) -> Counter[Slot]:
        """Room that passes from a placeholder to a member is held twice for a moment, but none of it comes free."""
        held = {Slot(pod.nominated, pod.requests) for pod in self.assessment.gang.waiting if pod.nominated}
        return Counter({slot: n for slot, n in slots.items() if slot not in held}) if held else slots

    def _sliced_at(self, cache: Cache) -> datetime | None:
        queue, stops = cache.queue_tree.specs.get(self.assessment.gang.spec.queue), self.assessment.status.stops
        if not (stops and queue and (seconds := queue.time_slice_seconds)):
            return None
        return max((each.at for each in stops if (each.ran_seconds or 0) >= seconds), default=None)

    def _lenders(self) -> tuple[Key, ...]:
        """The plan knows them until the gang has started, and its status from then on."""
        planned = () if self.assessment.started else self.placement.lenders
        return planned or tuple(self.assessment.gang.lenders.values())

    def _kept(self, vacant: Counter[Slot]) -> Counter[str]:
        """Returns how much of the vacant reserved capacity is left once the waiting members have taken their part."""
        if not vacant:
            return Counter()
        stand_ins = [pod for pod in self.assessment.candidates if pod.is_stand_in and not pod.is_spare]
        waiting = (pod.requests for pod in self.assessment.gang.waiting if not pod.is_stand_in)
        return (total_of(vacant) - sum_requests(waiting)) | quota_usage(stand_ins)

    @property
    def to_reserve(self) -> Mapping[str, str]:
        """A spare that is being taken back stays recorded as a spare, since its loan ends with that record."""
        is_taking_back = self.placement.preemption and self.assessment.status.phase == Phase.RUNNING
        return {} if is_taking_back and self.assessment.gang.group.status.spares else self.placement.assigned

    def _wanted(self) -> Counter[Slot]:
        """Returns the slots that the gang's next status will reserve."""
        return reservation.slots(reserve(self.assessment, self.placement.assigned, self.spare_nodes)[0])

    def priority(self, cache: Cache) -> tuple[int, bool]:
        """Returns the gang's priority, and whether it may preempt."""
        gang = self.assessment.gang
        name, queue = gang.spec.priority_class_name, cache.queue_tree.specs.get(gang.spec.queue)
        is_listed = queue is not None and name in queue.priority_class_names
        for classes in (cache.workload_priorities, *[cache.priority_classes] * is_listed) if name else ():
            if known := classes.records.get(Key("", name or "")):
                return known.value, known.preempts
        pods = [*gang.members, *gang.stand_ins] or gang.pods
        return min((pod.priority for pod in pods), default=0), all(pod.preempts for pod in pods)


def _held_by(placeholders: Iterable[Pod], members: Iterable[Member]) -> dict[str, str]:
    """Gives members the nodes of the placeholders that have their requests."""
    nodes: dict[Amounts, list[str]] = {}
    for each in placeholders:
        if each.nominated:
            nodes.setdefault(each.requests, []).append(each.nominated)
    return {pod.uid: nodes[pod.requests].pop() for pod in members if nodes.get(pod.requests)} if nodes else {}


def admitted_orphans(key: Key, cache: Cache, spec: PodGroupSpec | None = None) -> AdmittedGang | None:
    """Returns the queue accounting for released pods whose run is recorded in no PodGroup.

    They have no minimum, so each can be preempted on its own.
    """
    released = [pod for pod in cache.gangs.pods_of(key) if pod.pin and pod.site]
    if not released:
        return None
    # Pods released by Abreast's first version have no grant annotation, so fall back on their queue label.
    spec = spec or PodGroupSpec(min_member=1, queue=named_queue(released) or DEFAULT_QUEUE)
    grant = next((pod.grant for pod in released if pod.grant), None)
    members = sorted((pod for pod in released if not pod.terminating), key=rank_order)
    return AdmittedGang(
        key=key,
        uid="",
        spec=grant.imposed_on(spec) if grant else spec,
        lenders=tuple(cache.gangs.lenders_among(grant.lent_by, key).values()) if grant else (),
        user=(grant and grant.user) or key.namespace,
        priority=min(pod.priority for pod in released),
        slots=pod_slots(released),
        unsized=unsized_slots(released),
        members=members,
        minimum=Minimum(0),
        running_since=min(pod.created for pod in released) if members else None,
        ends_at=grant.since + timedelta(seconds=grant.max_runtime_seconds)
        if grant and grant.since and members
        else None,
        grown=growth(members),
        parents=recorded_parents(released),
    )
