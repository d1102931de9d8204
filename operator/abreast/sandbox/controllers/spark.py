"""Stands in for the Spark operator, and for the part of a Spark driver that creates executors."""

import re

from abreast.api.objects import Raw
from abreast.api.resource import Resource
from abreast.kube.resources import PODS
from abreast.sandbox.controllers.view import Object, View
from abreast.sandbox.controllers.writes import Writes, create, delete, report, stamped

SPARK_APPLICATIONS = Resource("sparkoperator.k8s.io/v1beta2", "sparkapplications", "SparkApplication")
_STATES = {"Pending": "SUBMITTED", "Running": "RUNNING", "Succeeded": "COMPLETED", "Failed": "FAILED"}
_MEBIBYTES = {"k": 2**-10, "": 1, "m": 1, "g": 2**10, "t": 2**20}
_LEAST_OVERHEAD = 384


def reconcile(app: Object, view: View) -> Writes:
    pods, state = view.children(app.uid, PODS), app.status.get("applicationState", {}).get("state")
    driver = next((pod for pod in pods if pod.labels.get("spark-role") == "driver"), None)
    executors = [pod for pod in pods if pod is not driver]
    if state in ("COMPLETED", "FAILED"):
        yield from delete(executors)
    elif app.spec.get("suspend") or state == "SUSPENDING":
        view.remembered.pop(app.uid, None)
        yield from delete(pods)
        state = "SUSPENDING" if pods else "SUSPENDED"
    elif driver:
        if driver.phase == "Running" and not driver.is_deleted:
            yield from _executors(app, driver, executors, view.remembered[app.uid])
        state = _STATES.get(driver.phase, "UNKNOWN")
    elif state in ("SUBMITTED", "RUNNING"):
        state = "FAILED"  # its driver was deleted
    else:
        yield create(PODS, app, f"{app.name}-driver", _pod(app, "driver", {}))
        state = "SUBMITTED"
    yield from report(app, applicationState={"state": state})


def _executors(app: Object, driver: Object, executors: list[Object], used_ids: set[str]) -> Writes:
    """An executor that is lost is replaced by one with a new ID."""
    used_ids.update(pod.labels["spark-exec-id"] for pod in executors)
    yield from delete(pod for pod in executors if pod.phase == "Failed")
    missing = _executor_count(app) - sum(pod.phase != "Failed" and not pod.is_deleted for pod in executors)
    first = max(map(int, used_ids), default=0) + 1
    for number in range(first, first + missing):
        pod = _pod(app, "executor", {"spark-exec-id": str(number)})
        yield create(PODS, driver, f"{app.name}-{driver.uid[:8]}-exec-{number}", pod, app)


def _executor_count(app: Object) -> int:
    dynamic = app.spec.get("dynamicAllocation", {})
    stated = app.spec["executor"].get("instances", app.spec.get("sparkConf", {}).get("spark.executor.instances"))
    if dynamic.get("enabled"):
        return int(max(int(stated or 0), dynamic.get("initialExecutors", 0), dynamic.get("minExecutors", 0)))
    return 1 if stated is None else int(stated)


def _pod(app: Object, role: str, labels: dict[str, str]) -> Raw:
    own = app.spec[role]
    inherited = {key: value for key, value in app.labels.items() if not key.startswith("kueue.x-k8s.io/")}
    labels = (
        inherited | own.get("labels", {}) | labels | {"sparkoperator.k8s.io/app-name": app.name, "spark-role": role}
    )
    pod = stamped(own.get("template", {}), labels, own.get("annotations", {}))
    spec = pod["spec"]
    spec |= {field: own[field] for field in ("affinity", "schedulerName", "priorityClassName") if field in own}
    spec["restartPolicy"] = "Never"
    spec["containers"] = [*(spec.get("containers") or [{"name": f"spark-kubernetes-{role}"}]), *own.get("sidecars", ())]
    for field in ("tolerations", "initContainers"):
        if own.get(field):
            spec[field] = [*spec.get(field, ()), *own[field]]
    if selector := app.spec.get("nodeSelector", {}) | own.get("nodeSelector", {}):
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | selector

    main, memory = spec["containers"][0], f"{_memory(app, role)}Mi"
    main["image"] = own.get("image") or app.spec.get("image") or main["image"]
    cores = own.get("coreRequest") or own.get("cores") or app.spec.get("sparkConf", {}).get(f"spark.{role}.cores", 1)
    resources = main.setdefault("resources", {})
    resources.setdefault("requests", {}).update(cpu=str(cores), memory=memory)
    resources.setdefault("limits", {}).update(memory=memory)
    if "coreLimit" in own:
        resources["limits"]["cpu"] = own["coreLimit"]
    if own.get("gpu", {}).get("quantity"):
        resources["limits"][own["gpu"]["name"]] = str(own["gpu"]["quantity"])
    return pod


def _memory(app: Object, role: str) -> int:
    own, settings = app.spec[role], app.spec.get("sparkConf", {})
    heap = _mebibytes(own.get("memory") or settings.get(f"spark.{role}.memory", "1g"))
    factor = float(app.spec.get("memoryOverheadFactor", 0.4 if app.spec.get("type") in ("Python", "R") else 0.1))
    stated = own.get("memoryOverhead") or settings.get(f"spark.{role}.memoryOverhead")
    total = heap + (_mebibytes(stated) if stated else max(int(heap * factor), _LEAST_OVERHEAD))
    if role == "executor" and app.spec.get("type") == "Python":
        total += _mebibytes(settings.get("spark.executor.pyspark.memory", "0"))
    if role == "executor" and settings.get("spark.memory.offHeap.enabled") == "true":
        total += _mebibytes(settings.get("spark.memory.offHeap.size", "0"))
    return total


def _mebibytes(size: str) -> int:
    """Read a size as the JVM writes it, where 1g is 1Gi."""
    if not (found := re.fullmatch("([0-9]+)(?:([kmgt])b?)?", size.lower())):
        raise ValueError(f"{size!r} is not a size such as 512m or 4g")
    return int(int(found[1]) * _MEBIBYTES[found[2] or ""])
