"""Defines `Assessment`: what `lifecycle.assess` has found out about a gang."""

from dataclasses import dataclass, field
from datetime import datetime

from abreast.api.pod import Member
from abreast.api.podgroup import Cause, Phase, PodGroupStatus
from abreast.gang.expected import Expectation
from abreast.gang.membership import Gang
from abreast.gang.minimum import Minimum


@dataclass
class Assessment:
    """The result of `assess`: a gang's next status, and what the gang needs from the planner."""

    gang: Gang
    status: PodGroupStatus  # the next status; `build_status` adds the reservation, counts and message
    minimum: Minimum  # how many live members the gang needs
    active: bool = False  # an attempt is under way, and is not stopping, suspended or timed out
    paused: bool = False  # suspended, by the PodGroup's spec.suspend or because its workloads are
    keeps_room: bool = True  # whether capacity stays reserved for replacements of lost members
    stop_objection: str | None = None  # set if the gang should be stopped and a PodDisruptionBudget forbids that
    blocked: Cause | None = None  # why the gang must not be given capacity, although it is active
    repairs: list[Member] = field(default_factory=list)  # released members that can't bind, to be deleted and replaced
    expectation: Expectation = field(default_factory=Expectation)
    sick: list[Member] = field(default_factory=list)  # bound, and not Ready for a reason or for long
    spares: list[Member] = field(default_factory=list)  # a stand-in for each of `spec.spares`
    deadlines: list[datetime] = field(default_factory=list)  # when the gang must be assessed again

    @property
    def started(self) -> bool:
        """Whether the gang runs or is partly released, so that giving up its capacity would disrupt pods."""
        attempt = self.status.attempt
        return self.active and (
            self.status.phase == Phase.RUNNING or (attempt is not None and attempt.incomplete_since is not None)
        )

    @property
    def missing(self) -> Minimum:
        """The part of the minimum that is not yet released or bound."""
        return self.minimum.after(self.gang.placed)

    @property
    def candidates(self) -> list[Member]:
        """The pods that the planner may place: gated members, and stand-ins for members that don't exist yet."""
        return self.gang.waiting + self.expectation.absent

    @property
    def depends_on_quotas(self) -> bool:
        """Whether a ResourceQuota may explain why it lacks members, or limit the room that is kept for them."""
        if self.status.phase in (Phase.SUCCEEDED, Phase.FAILED):
            return False
        return not self.minimum.after(self.gang.present).met or (self.started and self.wants_room)

    @property
    def depends_on_budgets(self) -> bool:
        """Whether a PodDisruptionBudget may hold up its own stop, or the eviction of its victims."""
        return bool(self.stop_objection or self.status.stop or self.status.preemption)

    @property
    def wants_room(self) -> bool:
        """Whether the gang should be planned: it may start members now, and has enough to reach its minimum."""
        attempt = self.status.attempt
        if not self.active or attempt is None or attempt.not_before or self.blocked or not self.gang.waiting:
            return False
        return self.missing.after(self.gang.waiting).met
