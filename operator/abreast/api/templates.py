"""From a pod template to the pod that the API server would make of it."""

import copy

from abreast.api.objects import Raw, containers_of


def pod_of(template: Raw, namespace: str) -> Raw:
    """Only a pod, and not its template, gets its limits as the requests that it leaves out."""
    pod = copy.deepcopy(template)
    pod["metadata"] = (pod.get("metadata") or {}) | {"namespace": namespace}
    for container in containers_of(pod["spec"]):
        if resources := container.get("resources"):
            resources["requests"] = (resources.get("limits") or {}) | (resources.get("requests") or {})
    return pod
