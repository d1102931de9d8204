"""Computes a pod's effective request: what kube-scheduler and the kubelet count against its node."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from abreast.api.objects import Raw, conditions_of
from abreast.api.quantity import Amounts, amounts, from_milli, parse_amounts, parse_milli


def effective_request(pod: Raw) -> Amounts:
    """Return the pod's effective request, including 1 of the resource `pods`."""
    spec, status = pod["spec"], pod.get("status", {})
    is_simple = len(spec["containers"]) == 1 and not spec.keys() & {"initContainers", "overhead", "resources"}
    if is_simple and not any("resources" in each for each in status.get("containerStatuses") or ()):
        return _of_one_container(tuple(((spec["containers"][0].get("resources") or {}).get("requests") or {}).items()))
    statuses = {
        each["name"]: each for kind in ("containerStatuses", "initContainerStatuses") for each in status.get(kind) or ()
    }
    resize_refused = conditions_of(pod).get("PodResizePending", {}).get("reason") == "Infeasible"

    def long_running(container: Raw) -> Counter[str]:
        """During an in-place resize, count the larger of what the container requests and what it has."""
        wanted = _requested(container)
        state = statuses.get(container["name"], {})
        if state.get("resources") is None:
            return wanted
        held = _requested(state) | _milli(state.get("allocatedResources"))
        return held if resize_refused else held | wanted

    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            sidecars += long_running(container)
        else:
            peak |= sidecars + _requested(container)
    total = peak | sum(map(long_running, spec["containers"]), sidecars)

    for name, milli in _requested(spec).items():  # pod-level requests replace the containers' sum
        total[name] = milli
    total += _milli(spec.get("overhead"))
    return amounts({name: from_milli(name, milli) for name, milli in total.items()} | {"pods": 1})


@lru_cache(maxsize=4096)
def _of_one_container(requests: tuple[tuple[str, str], ...]) -> Amounts:
    return parse_amounts(dict(requests) | {"pods": 1})


def _requested(holder: Raw) -> Counter[str]:
    return _milli((holder.get("resources") or {}).get("requests"))


def _milli(quantities: Mapping[str, str] | None) -> Counter[str]:
    return Counter({name: parse_milli(quantity) for name, quantity in (quantities or {}).items()})
