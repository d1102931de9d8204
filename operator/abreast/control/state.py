"""What the leader remembers about a gang between cycles. A new leader can do without all of it."""

from collections import Counter
from dataclasses import dataclass, field

from abreast.api.podgroup import Cause, Phase
from abreast.gang.lifecycle import Assessment
from abreast.gang.reservation import Room
from abreast.placement.demand import Demand, Placement


@dataclass
class GangState:
    assessment: Assessment
    placement: Placement = field(default_factory=Placement)
    ticket: int | None = None  # the canary's, for the holds as they now are
    refusal: str | None = None  # of a hold or a release, until the status records it
    failure: Cause | None = None  # of the last step, for the message
    status_written_at: float = 0

    def rooms(self) -> Counter[Room]:
        """The room to charge to the gang before its status and its pods show the placement."""
        gang, assigned = self.assessment.gang, self.placement.assigned
        if not assigned:
            return Counter()
        rooms = Counter(Room(pod.site or "", pod.requests) for pod in gang.placed)
        rooms.update(Room(assigned[pod.uid], pod.requests) for pod in self.assessment.candidates if pod.uid in assigned)
        return rooms

    def demand(self, charged: Counter[Room]) -> Demand:
        assessment, gang = self.assessment, self.assessment.gang
        attempt = assessment.status.attempt
        assert attempt is not None
        immovable = Counter(Room(pod.site, pod.requests) for pod in gang.pods if pod.site and not pod.gated)
        # After a restart, the holds say who was meant for which part of the reservation.
        held = {pod.uid: pod.nominated for pod in gang.waiting if pod.nominated and gang.group.status.reservation}
        earlier = self.placement.assigned or held
        known = {pod.uid for pod in assessment.candidates}
        running = assessment.status.phase == Phase.RUNNING
        return Demand(
            key=gang.key,
            spec=gang.spec,
            priority=min(pod.priority for pod in gang.members),
            since=attempt.started_at,
            members=gang.waiting,
            minimum=assessment.missing,
            placed=gang.placed,
            stand_ins=assessment.expectation.absent,
            arrived={pod.uid for pod in assessment.expectation.arrived},
            half_released=assessment.started and not running,
            running=running,
            own=charged - immovable,
            kept={uid: node for uid, node in earlier.items() if uid in known},
            avoid=attempt.avoid_nodes or (),
        )
