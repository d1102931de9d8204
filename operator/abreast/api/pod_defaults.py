"""Adds to a pod what the API server's built-in admission plugins would: limits, a priority, and a runtime's needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from abreast.api import names
from abreast.api.objects import Key, Raw, Record, containers_of, identity
from abreast.api.quantity import parse_milli
from abreast.api.queue import PriorityClass


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitRange(Record):
    for_containers: list[Raw]


@dataclass(frozen=True, slots=True, kw_only=True)
class RuntimeClass(Record):
    overhead: Raw | None
    scheduling: Raw


def parse_limit_range(raw: Raw) -> LimitRange:
    limits = [each for each in raw["spec"].get("limits") or () if each["type"] == "Container"]
    return LimitRange(**identity(raw), for_containers=limits)


def parse_runtime_class(raw: Raw) -> RuntimeClass:
    overhead = raw.get("overhead", {}).get("podFixed")
    return RuntimeClass(**identity(raw), overhead=overhead, scheduling=raw.get("scheduling", {}))


class PodDefaults(NamedTuple):
    limit_ranges: Mapping[Key, LimitRange]
    priority_classes: Mapping[Key, PriorityClass]
    runtime_classes: Mapping[Key, RuntimeClass]

    def apply(self, pod: Raw) -> None:
        """Changes the pod in place. Raises ValueError if the API server would refuse it."""
        _check_texts(pod)
        namespace = pod["metadata"]["namespace"]
        _add_limits(pod["spec"], (each for key, each in self.limit_ranges.items() if key.namespace == namespace))
        if _is_guaranteed(pod["spec"]):
            pod["status"] = {"qosClass": "Guaranteed"}
        self._add_priority(pod["spec"])
        self._add_runtime(pod["spec"])

    def _add_priority(self, spec: Raw) -> None:
        fallback = next((each.name for each in self.priority_classes.values() if each.is_default), None)
        if not (name := spec.get("priorityClassName") or fallback):
            return
        if name == names.CANARY_CLASS:
            raise ValueError(f"the PriorityClass {name} is for Abreast's own pods")
        if (known := self.priority_classes.get(Key("", name))) is None:
            raise ValueError(f"there is no PriorityClass {name}")
        policy = "PreemptLowerPriority" if known.preempts else "Never"
        spec |= {"priorityClassName": name, "priority": known.value, "preemptionPolicy": policy}

    def _add_runtime(self, spec: Raw) -> None:
        if not (name := spec.get("runtimeClassName")):
            return
        if (known := self.runtime_classes.get(Key("", name))) is None:
            raise ValueError(f"there is no RuntimeClass {name}")
        spec["overhead"] = known.overhead
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | known.scheduling.get("nodeSelector", {})
        spec["tolerations"] = spec.get("tolerations", []) + known.scheduling.get("tolerations", [])


def _add_limits(spec: Raw, ranges: Iterable[LimitRange]) -> None:
    for limit in (limit for each in ranges for limit in each.for_containers):
        for resources in (container.setdefault("resources", {}) for container in containers_of(spec)):
            for field, default in (("requests", "defaultRequest"), ("limits", "default")):
                resources[field] = limit.get(default, {}) | resources.get(field, {})


def _check_texts(pod: Raw) -> None:
    for what, texts in (
        ("label", pod["metadata"].get("labels")),
        ("annotation", pod["metadata"].get("annotations")),
        ("nodeSelector", pod["spec"].get("nodeSelector")),
    ):
        for key, value in (texts or {}).items():
            if not isinstance(value, str):
                raise ValueError(f"the {what} {key} must be a string, so put {value!r} in quotes")


def _is_guaranteed(spec: Raw) -> bool:
    return all(
        name in each.get("limits", {}) and parse_milli(each["limits"][name]) == parse_milli(each["requests"][name])
        for each in (container.get("resources", {}) for container in containers_of(spec))
        for name in ("cpu", "memory")
    )
