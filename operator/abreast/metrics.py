"""The Prometheus metrics. No label holds the name of a gang or a pod."""

from prometheus_client import Counter, Gauge, Histogram

LEADER = Gauge("abreast_leader", "1 while this process holds the Lease.")
GANGS = Gauge("abreast_gangs", "Gangs by phase, as the leader sees them.", ["phase"])
EVENTS = Counter("abreast_events", "Events on gangs and pods, by reason.", ["reason"])
RELEASED = Counter("abreast_released_members", "Members that were pinned and ungated.")
CYCLE_SECONDS = Histogram("abreast_cycle_seconds", "Time spent in one cycle of assessing and planning.")
CANARY_SECONDS = Histogram("abreast_canary_seconds", "Time from creating a canary to seeing it refused.")
API_REQUESTS = Counter(
    "abreast_api_requests", "Requests to the API server; code 0 means no answer.", ["method", "code"]
)
RECLAIMED_OFFERED = Gauge(
    "abreast_reclaimed_offered", "Reclaimed capacity on offer, by node pool.", ["pool", "resource"]
)
RECLAIMED_REQUESTED = Gauge("abreast_reclaimed_requested", "What is used or reserved of it.", ["pool", "resource"])
RECLAIMED_STALE = Gauge("abreast_reclaimed_stale_nodes", "Nodes whose source is stale, by node pool.", ["pool"])
