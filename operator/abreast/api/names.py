"""The public names. Users' manifests and stored objects depend on every one of them."""

from typing import Final

API_GROUP: Final = "abreast.dev"
VERSION: Final = "v1alpha1"
API_VERSION: Final = f"{API_GROUP}/{VERSION}"

FIELD_MANAGER: Final = "abreast"  # the API server takes it from our User-Agent

HOME: Final = "abreast-system"  # the operator's namespace, unless it is installed elsewhere

GATE: Final = "abreast.dev/gang"
PLACEHOLDER_GATE: Final = "abreast.dev/placeholder"  # never removed

STOCK_SCHEDULER = "default-scheduler"
SCHEDULER: Final = "abreast"  # a pod's schedulerName, for direct binding

CANARY_CLASS: Final = "abreast-canary"  # a PriorityClass

GROUP_LABEL: Final = "abreast.dev/pod-group"
ROLE_LABEL: Final = "abreast.dev/role"
QOS_LABEL: Final = "abreast.dev/qos"
QOS_RECLAIMED: Final = "reclaimed"
QUEUE_LABEL: Final = "abreast.dev/queue"  # on a pod, or on a namespace for all of its pods
REVOCABLE_LABEL: Final = "abreast.dev/revocable-zone"  # on a node
HELPER_LABEL: Final = "abreast.dev/helper"  # on the operator's own pods; the value is their job
REQUEST_LABEL: Final = "abreast.dev/request"  # on the pods that ask for one gang's nodes
ADAPTED_LABEL: Final = "abreast.dev/adapted"  # on an object that stands for another scheduler's
IMPLICIT_LABEL: Final = "abreast.dev/implicit"  # on a PodGroup or a QoSNodeResource that the operator made

MIN_MEMBER_ANNOTATION: Final = "abreast.dev/min-member"
NUMA_ANNOTATION: Final = "abreast.dev/numa-policy"
SINGLE_NUMA_NODE: Final = "single-numa-node"
RESERVED_NODE_ANNOTATION: Final = "abreast.dev/reserved-node"  # on a member released without a pin, or bound by us
GRANT_ANNOTATION: Final = "abreast.dev/granted"  # on a released member; the terms of its release, as JSON
HOLDS_FOR_ANNOTATION: Final = "abreast.dev/holds-for"  # on an object of ours; the gang's namespace and name
HOLDS_ANNOTATION: Final = "abreast.dev/holds"  # on a placeholder; the requests that it stands for, as JSON
HELD_ANNOTATION: Final = "abreast.dev/held"  # on a node; the autoscalers' annotations that we have put there
TOUCHED_ANNOTATION: Final = "abreast.dev/touched"  # changed only to give a pod a new version
SUSPENDED_BY_ANNOTATION: Final = "abreast.dev/suspended-by"  # on a Job; the value is the gang's name

RECLAIMED_CPU: Final = "abreast.dev/reclaimed-millicpu"
RECLAIMED_MEMORY: Final = "abreast.dev/reclaimed-memory"
RECLAIMED_OF: Final = {"cpu": RECLAIMED_CPU, "memory": RECLAIMED_MEMORY}
