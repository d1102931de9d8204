"""The public names. Users' manifests and stored objects depend on every one of them."""

from typing import Final

API_GROUP: Final = "abreast.dev"
VERSION: Final = "v1alpha1"
API_VERSION: Final = f"{API_GROUP}/{VERSION}"

GATE: Final = "abreast.dev/gang"
PLACEHOLDER_GATE: Final = "abreast.dev/placeholder"  # never removed

GROUP_LABEL: Final = "abreast.dev/pod-group"
ROLE_LABEL: Final = "abreast.dev/role"
QOS_LABEL: Final = "abreast.dev/qos"
QOS_RECLAIMED: Final = "reclaimed"
QUEUE_LABEL: Final = "abreast.dev/queue"
REVOCABLE_LABEL: Final = "abreast.dev/revocable-zone"  # on a node
HELPER_LABEL: Final = "abreast.dev/helper"  # on the operator's own pods; the value is their job
IMPLICIT_LABEL: Final = "abreast.dev/implicit"  # on a PodGroup or a QoSNodeResource that the operator made

MIN_MEMBER_ANNOTATION: Final = "abreast.dev/min-member"
NUMA_ANNOTATION: Final = "abreast.dev/numa-policy"
SINGLE_NUMA_NODE: Final = "single-numa-node"
RESERVED_NODE_ANNOTATION: Final = "abreast.dev/reserved-node"  # on a member released without a pin
HOLDS_FOR_ANNOTATION: Final = "abreast.dev/holds-for"  # on a placeholder; the gang's namespace and name
SUSPENDED_BY_ANNOTATION: Final = "abreast.dev/suspended-by"  # on a Job; the value is the gang's name

RECLAIMED_CPU: Final = "abreast.dev/reclaimed-millicpu"
RECLAIMED_MEMORY: Final = "abreast.dev/reclaimed-memory"
RECLAIMED_OF: Final = {"cpu": RECLAIMED_CPU, "memory": RECLAIMED_MEMORY}
