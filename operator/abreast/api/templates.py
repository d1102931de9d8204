"""Turns a pod template into the pod that the API server would store."""

import copy

from abreast.api.objects import Raw, containers_of


def pod_of(template: Raw, namespace: str) -> Raw:
    """Return the pod, with missing requests defaulted to the limits.

    The API server applies that default to pods but not to templates.
    """
    pod = copy.deepcopy(template)
    pod["metadata"] = (pod.get("metadata") or {}) | {"namespace": namespace}
    for container in containers_of(pod["spec"]):
        if resources := container.get("resources"):
            resources["requests"] = (resources.get("limits") or {}) | (resources.get("requests") or {})
    return pod
