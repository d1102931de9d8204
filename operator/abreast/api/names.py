"""Abreast's public names: labels, annotations, gates and resources.

Users' manifests and stored objects depend on every one of them.
"""

from typing import Final

API_GROUP: Final = "abreast.dev"
VERSION: Final = "v1alpha1"
API_VERSION: Final = f"{API_GROUP}/{VERSION}"

FIELD_MANAGER: Final = "abreast"  # the API server derives the field manager from the User-Agent header

GANG_LOG: Final = "abreast.gangs"  # the logger whose lines are JSON

HOME: Final = "abreast-system"  # the operator's namespace, unless it is installed elsewhere

GATE: Final = "abreast.dev/gang"  # the scheduling gate that keeps a gang's pods waiting
PLACEHOLDER_GATE: Final = "abreast.dev/placeholder"  # on placeholder pods; never removed

STOCK_SCHEDULER = "default-scheduler"
SCHEDULER: Final = "abreast"  # a pod's schedulerName, for direct binding

CANARY_CLASS: Final = "abreast-canary"  # the PriorityClass of the canary, a pod that probes kube-scheduler's progress

GROUP_LABEL: Final = "abreast.dev/pod-group"
ROLE_LABEL: Final = "abreast.dev/role"
QOS_LABEL: Final = "abreast.dev/qos"
QOS_RECLAIMED: Final = "reclaimed"
QUEUE_LABEL: Final = "abreast.dev/queue"  # on a pod, or on a namespace for all of its pods
REVOCABLE_LABEL: Final = "abreast.dev/revocable-zone"  # on a node
QUARANTINED_LABEL: Final = "abreast.dev/quarantined"  # on a node that gets no new member
# On the pod templates of a workload that has the queue label; the workload's kind.
WORKLOAD_LABEL: Final = "abreast.dev/workload"
HELPER_LABEL: Final = "abreast.dev/helper"  # on the pods that the operator creates; the value is their purpose
REQUEST_LABEL: Final = "abreast.dev/request"  # on the pods that ask an autoscaler for one gang's nodes
ADAPTED_LABEL: Final = "abreast.dev/adapted"  # on an object that mirrors another scheduler's object
IMPLICIT_LABEL: Final = "abreast.dev/implicit"  # on a PodGroup or a QoSNodeResource that the operator made
USAGE_LABEL: Final = "abreast.dev/usage"  # on the ConfigMap with a day's usage; the value is that day

USER_ANNOTATION: Final = "abreast.dev/user"  # on a workload or a pod; who submitted it
MIN_MEMBER_ANNOTATION: Final = "abreast.dev/min-member"
SPEC_ANNOTATION: Final = "abreast.dev/spec"  # fields of a PodGroup's spec, as YAML
WORKLOAD_ANNOTATION: Final = "abreast.dev/workload"  # on a PodGroup that the operator made; its owner's KIND/NAME
# On a workload whose manifest has `suspend: true`, so that applying it again is not taken for a suspension.
CREATED_SUSPENDED_ANNOTATION: Final = "abreast.dev/created-suspended"
NUMA_ANNOTATION: Final = "abreast.dev/numa-policy"
SINGLE_NUMA_NODE: Final = "single-numa-node"
# On a gang's pod that was released without node affinity to its planned node, or that Abreast bound itself.
RESERVED_NODE_ANNOTATION: Final = "abreast.dev/reserved-node"
# On a released pod; the terms under which it was admitted, as JSON (see grant.py).
GRANT_ANNOTATION: Final = "abreast.dev/granted"
# On an object that the operator creates for a gang; the gang's NAMESPACE/NAME.
HOLDS_FOR_ANNOTATION: Final = "abreast.dev/holds-for"
HOLDS_ANNOTATION: Final = "abreast.dev/holds"  # on a placeholder pod; the requests that it reserves, as JSON
HELD_ANNOTATION: Final = "abreast.dev/held"  # on a node; lists the autoscaler annotations that Abreast has added
HEALTH_ANNOTATION: Final = "abreast.dev/health"  # on a node; its record of failures (see node_health.py)
REMINDER_ANNOTATION: Final = "abreast.dev/reminder-of"  # on a ResourceClaim; a device (see reminders.py)
TOUCHED_ANNOTATION: Final = "abreast.dev/touched"  # changed only to give a pod a new resourceVersion
SUSPENDED_BY_ANNOTATION: Final = "abreast.dev/suspended-by"  # on a workload; the value is the gang's name

RESERVED_TAINT: Final = "abreast.dev/reserved"  # on the nodes of an active NodeReservation; the value is its name

RECLAIMED_CPU: Final = "abreast.dev/reclaimed-millicpu"
RECLAIMED_MEMORY: Final = "abreast.dev/reclaimed-memory"
RECLAIMED_OF: Final = {"cpu": RECLAIMED_CPU, "memory": RECLAIMED_MEMORY}  # native resource -> extended resource
