"""The Prometheus metrics. No label holds the name of a gang or a pod."""

from prometheus_client import Counter, Gauge, Histogram

_BRIEF = (0.0001, 0.001, 0.01, 0.1, 1)
_STEPS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_WAITS = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)

LEADER = Gauge("abreast_leader", "1 while this process holds the Lease.")
GANGS = Gauge("abreast_gangs", "Gangs by phase, as the leader sees them.", ["phase"])
EVENTS = Counter("abreast_events", "Events on gangs and pods, by reason.", ["reason"])
RELEASED = Counter("abreast_released_members", "Members that were pinned and ungated, or bound directly.")
PLANNED = Counter("abreast_planned_gangs", "Turns that gangs have had in a plan.")
CYCLE_SECONDS = Histogram("abreast_cycle_seconds", "Time in one cycle of assessing and planning.", buckets=_STEPS)
PLUGIN_SECONDS = Histogram(
    "abreast_plugin_seconds", "Time in one step of a placement plugin.", ["plugin", "step"], buckets=_BRIEF
)
PHASE_SECONDS = Histogram(
    "abreast_release_phase_seconds", "Time in one phase of a release or a direct binding.", ["phase"], buckets=_STEPS
)
WAIT_SECONDS = Histogram(
    "abreast_gang_wait_seconds", "Time from a gang's first member to its first Running.", ["queue"], buckets=_WAITS
)
QUESTIONS = Counter("abreast_questions", "The kubectl plugin's Questions, as Accepted or Refused.", ["result"])
CANARY_SECONDS = Histogram("abreast_canary_seconds", "Time from creating a canary to seeing it refused.")
SCHEDULER_SILENT = Gauge("abreast_scheduler_silent", "1 while the canary has no answer, and nothing is released.")
API_REQUESTS = Counter(
    "abreast_api_requests", "Requests to the API server; code 0 means no answer.", ["method", "code"]
)
API_WRITES = Counter("abreast_api_writes", "Writes that were sent to the API server.", ["resource"])
PAUSES = Counter("abreast_gang_pauses", "Rests of gangs whose status keeps changing while their members do not.")
QUEUE_ALLOCATED = Gauge("abreast_queue_allocated", "What a Queue's gangs use or have reserved.", ["queue", "resource"])
QUEUE_DESERVED = Gauge("abreast_queue_deserved", "What a Queue is entitled to now.", ["queue", "resource"])
_IN_FLAVOR = ["queue", "flavor", "resource"]
QUEUE_FLAVOR_ALLOCATED = Gauge("abreast_queue_flavor_allocated", "What a Queue has of one flavor.", _IN_FLAVOR)
QUEUE_FLAVOR_DESERVED = Gauge("abreast_queue_flavor_deserved", "What it is entitled to there now.", _IN_FLAVOR)
RAN_HOURS = Counter("abreast_usage_hours", "Hours of a device, a core or a GiB that bound members had.", _IN_FLAVOR)
HELD_HOURS = Counter("abreast_held_hours", "The same for reserved room in which no member was bound.", _IN_FLAVOR)
FLAVOR_CAPACITY = Gauge("abreast_flavor_capacity", "What a Flavor's nodes can give to pods now.", _IN_FLAVOR[1:])
QUARANTINED = Gauge(
    "abreast_quarantined_nodes", "Nodes that are kept from the cluster, or from a namespace.", ["scope"]
)
RECLAIMED_OFFERED = Gauge(
    "abreast_reclaimed_offered", "Reclaimed capacity on offer, by node pool.", ["pool", "resource"]
)
RECLAIMED_REQUESTED = Gauge("abreast_reclaimed_requested", "What is used or reserved of it.", ["pool", "resource"])
RECLAIMED_STALE = Gauge("abreast_reclaimed_stale_nodes", "Nodes whose source is stale, by node pool.", ["pool"])
