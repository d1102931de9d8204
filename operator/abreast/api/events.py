"""Lists the events that Abreast posts.

`EVENTS` maps each reason to the kind of object that gets the event and to its meaning. The reference documentation is
generated from it.
"""

from typing import NamedTuple


class Event(NamedTuple):
    reason: str
    message: str
    warning: bool = False


EVENTS = {
    "Pending": ("gang", "Too few members exist"),
    "Waiting": ("gang", "It waits for room, or is being released"),
    "Running": ("gang", "Its minimum is bound"),
    "TimedOut": ("gang", "Its timeout passed before its release"),
    "Succeeded": ("gang", "Its attempt has ended well"),
    "Failed": ("gang", "Its attempt has failed"),
    "MembersDeleted": ("gang", "Its attempt has ended because its members were deleted, as in a rollout"),
    "Degraded": ("gang", "It runs, and has fallen under its minimum"),
    "Repaired": ("gang", "A released member could not bind, and was deleted so that its owner replaces it"),
    "MemberRejected": ("gang", "A kubelet would not run a member. Its replacement prefers other nodes"),
    "MemberFailed": ("gang", "A member failed before its peers, on the node that the message names"),
    "MemberNotReady": ("gang", "A member is bound and not Ready, for the reason in the message"),
    "ReadyTimeout": ("gang", "It was stopped, because its minimum was not Ready for readyTimeoutSeconds"),
    "MaxRequeuesExceeded": ("gang", "It has had more setbacks than maxRequeues allows, and fails"),
    "NodeDrained": ("gang", "It was stopped, because a member was evicted from a cordoned node"),
    "Moved": ("gang", "It was stopped to start again on other nodes, so that another gang fits"),
    "Quarantined": ("Node", "Gangs keep failing there first. The message has the evidence"),
    "QuarantineEnded": ("Node", "It has passed its trial, or was forgiven"),
    "StopWouldFailJob": ("gang", "Its Job's podFailurePolicy would fail the Job if the gang were stopped"),
    "RolledBack": ("gang", "It was stopped, because a repair would have used a Job's last retry"),
    "BindTimeout": (
        "gang",
        "It was stopped, because it stayed partly bound, or resumed without pods or room, for bindTimeoutSeconds",
    ),
    "RecoveryTimeout": ("gang", "It was stopped, because it stayed under its minimum for recoveryTimeoutSeconds"),
    "MemberLost": ("gang", "It was stopped, because it lost a member under memberLossPolicy Restart"),
    "ReleaseRefused": ("gang", "A policy, missing rights or a plugin refused a hold, a release or a binding"),
    "NextStageWaits": ("gang", "Its workload was suspended, since the pods that follow its initializer have no room"),
    "Suspended": ("gang", "It was stopped by spec.suspend"),
    "MaxRuntimeExceeded": ("gang", "It was stopped at its maxRuntimeSeconds"),
    "Preempting": ("gang", "It evicts the victims that the message names"),
    "Preempted": ("gang, pod", "It, or a surplus member, had to give its room to the gang that the message names"),
    "Borrowed": ("gang", "It starts in another gang's drained or spare room, and is stopped if that one needs it"),
    "NodesReserved": ("gang", "It was stopped, because a NodeReservation of its nodes is about to begin"),
    "ReservationNotReady": (
        "NodeReservation",
        "It lacks nodes, shares them, or is in the past. The message says which",
    ),
    "InvalidReservation": ("NodeReservation", "The stored object does not match the schema"),
    "Revoked": ("gang", "The window of its revocable nodes has closed"),
    "Resized": ("gang, pod", "It was stopped, because its pods grew in place by more than its queue admits"),
    "Misplaced": ("gang", "It was stopped, because a member without a pin was bound outside its queue or domain"),
    "DeviceConflict": ("gang", "It was stopped, because another claim turned out to have one of its devices too"),
    "OfferShrank": ("gang, pod, QoSNodeResource", "More reclaimed work runs on a node than is on offer"),
    "NodesRequested": ("gang", "An autoscaler was asked for its nodes"),
    "NodesNotProvided": ("gang", "That request was refused, failed or expired"),
    "SequentialWorkload": ("gang", "Its workload creates some pods only once others run, so they start apart"),
    "DeadlineRuns": ("gang", "Its workload's own time limit runs while its pods wait at the gate"),
    "GangOfOne": ("gang", "Its pod's owner is of an unknown kind and no size is stated, so each pod starts alone"),
    "InvalidWorkload": ("workload", "No gang can be made from it, for the reason in the message"),
    "InvalidPodGroup": ("gang, pod", "The stored PodGroup does not match the schema, and is ignored until mended"),
    "PodGroupMissing": ("pod", "No PodGroup has the name in its label, and it states no size"),
    "InvalidMember": ("pod", "It has the gate and no label, or a label or an annotation has a wrong value"),
    "NotGated": ("pod", "It was created without the gate, so it can start alone"),
    "KeyIgnored": ("any", "A label or an annotation that looks like ours is misspelt, or in the wrong place"),
    "UnknownNodeLabel": ("Queue", "Its nodeSelector names a label that no node has"),
    "BudgetNearlySpent": ("Queue", "It has used nine tenths of its budget"),
    "BudgetSpent": ("Queue", "It has used all of its budget"),
    "UnknownFlavor": ("Queue", "It lists a flavor that does not exist, or that a queue above it leaves out"),
    "FlavorIgnored": ("gang", "It accepts a flavor that does not exist, or that its queue does not list"),
    "FlavorsOverlap": ("Flavor", "Another flavor selects some of its nodes too"),
    "NoNodes": ("Flavor", "It selects no node"),
    "InvalidFlavor": ("Flavor", "The stored object does not match the schema"),
    "UnknownResource": ("Queue", "It names a resource that no node has"),
    "DeservedExceedsCapability": ("Queue", "It deserves more than it may ever use"),
    "GuaranteesExceedQueue": ("Queue", "It, or its children together, are guaranteed more than it can have"),
    "UnknownPriorityClass": ("Queue", "Its priorityClassNames has a class that does not exist"),
    "UnknownTopologyKey": ("gang", "No node has a label that its topology.preferred names"),
    "InvalidQueue": ("Queue", "The stored object does not match the schema"),
    "InvalidOffer": ("QoSNodeResource", "The stored object does not match the schema"),
    "FieldIgnored": ("another scheduler's object or pod", "Abreast can't honour the field that the message names"),
    "PriorityClassIgnored": (
        "any PodGroup",
        "Its Queue does not list its priorityClassName, or there is no such class",
    ),
    "InvalidSpec": ("another scheduler's object", "It can't be read, or one of ours can't stand for it"),
    "NameTaken": ("another scheduler's object", "The object of ours with its name stands for something else"),
}
