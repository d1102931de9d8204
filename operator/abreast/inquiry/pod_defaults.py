"""Applies to a simulated pod the defaults that the API server's built-in admission plugins would add."""

from abreast.api.objects import Key, Raw, containers_of
from abreast.api.quantity import parse_milli
from abreast.inquiry.what_if import WhatIf


def apply_defaults(world: WhatIf, pod: Raw) -> None:
    _check_texts(pod)
    _add_limit_ranges(world, pod)
    if _is_guaranteed(pod["spec"]):
        pod["status"] = {"qosClass": "Guaranteed"}
    _add_priority(world, pod["spec"])
    _add_runtime(world, pod["spec"])


def _check_texts(pod: Raw) -> None:
    for what, texts in (
        ("label", pod["metadata"].get("labels")),
        ("annotation", pod["metadata"].get("annotations")),
        ("nodeSelector", pod["spec"].get("nodeSelector")),
    ):
        for key, value in (texts or {}).items():
            if not isinstance(value, str):
                raise ValueError(f"the {what} {key} must be a string, so put {value!r} in quotes")


def _add_limit_ranges(world: WhatIf, pod: Raw) -> None:
    namespace = pod["metadata"]["namespace"]
    ranges = (each for each in world.dump.objects.get("LimitRange", ()) if each["metadata"]["namespace"] == namespace)
    for limit in (limit for each in ranges for limit in each["spec"]["limits"] if limit["type"] == "Container"):
        for resources in (container.setdefault("resources", {}) for container in containers_of(pod["spec"])):
            for field, default in (("requests", "defaultRequest"), ("limits", "default")):
                resources[field] = limit.get(default, {}) | resources.get(field, {})


def _is_guaranteed(spec: Raw) -> bool:
    return all(
        name in each.get("limits", {}) and parse_milli(each["limits"][name]) == parse_milli(each["requests"][name])
        for each in (container.get("resources", {}) for container in containers_of(spec))
        for name in ("cpu", "memory")
    )


def _add_priority(world: WhatIf, spec: Raw) -> None:
    classes = world.dump.objects.get("PriorityClass", ())
    fallback = next((each["metadata"]["name"] for each in classes if each.get("globalDefault")), None)
    if not (name := spec.get("priorityClassName", fallback)):
        return
    if (known := world.raw("PriorityClass", Key("", name))) is None:
        raise ValueError(f"there is no PriorityClass {name}")
    spec |= {"priorityClassName": name, "priority": known["value"], "preemptionPolicy": known.get("preemptionPolicy")}


def _add_runtime(world: WhatIf, spec: Raw) -> None:
    if not (name := spec.get("runtimeClassName")):
        return
    classes = {each["metadata"]["name"]: each for each in world.dump.objects.get("RuntimeClass", ())}
    if name not in classes:
        raise ValueError(f"there is no RuntimeClass {name}")
    scheduling = classes[name].get("scheduling", {})
    spec["overhead"] = classes[name].get("overhead", {}).get("podFixed")
    spec["nodeSelector"] = spec.get("nodeSelector", {}) | scheduling.get("nodeSelector", {})
    spec["tolerations"] = spec.get("tolerations", []) + scheduling.get("tolerations", [])
