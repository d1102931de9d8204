"""Support for SparkApplications, whose pods are described in Spark's own terms and not by templates."""

import copy
import re
from collections.abc import Iterator

from abreast.api.objects import Raw
from abreast.api.workload_kind import KindDescription, PodSetDescription
from abreast.workloads.fields import ensure, object_at
from abreast.workloads.kind import Template, WorkloadKind

_MIB = {"b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20, "p": 2**30}
_LEAST_OVERHEAD = 384  # in MiB

SPARK_APPLICATION = KindDescription(
    api_version="sparkoperator.k8s.io/v1beta2",
    kind="SparkApplication",
    pod_sets=[
        PodSetDescription(path="spec.driver", role="'driver'", count="`1`"),
        PodSetDescription(
            path="spec.executor",
            role="'executor'",
            count="spec.dynamicAllocation.enabled && max([not_null(set.instances, `0`), "
            "not_null(spec.dynamicAllocation.initialExecutors, `0`), "
            "not_null(spec.dynamicAllocation.minExecutors, `0`)]) "
            '|| not_null(set.instances, to_number(spec.sparkConf."spark.executor.instances"))',
            first="`0`",
            least="spec.dynamicAllocation.enabled && not_null(spec.dynamicAllocation.minExecutors, `0`) || `null`",
        ),
    ],
    suspend="spec.suspend",
    succeeded="status.applicationState.state == 'COMPLETED'",
    failed="status.applicationState.state == 'FAILED'",
    name_label="sparkoperator.k8s.io/app-name",
    owned_through=["Pod"],
    role_label="spark-role",
    rank_labels=["spark-exec-id"],
)


class SparkKind(WorkloadKind):
    def pod_template(self, template: Template) -> Raw:
        """Returns the pod that spark-submit and the Spark operator's webhook would make."""
        own, app, pod = template.entry, template.scope["spec"], copy.deepcopy(template.body)
        meta, spec = ensure(pod, "metadata"), ensure(pod, "spec")
        for part in ("labels", "annotations"):
            meta[part] = object_at(meta, part) | object_at(own, part)
        spec["nodeSelector"] = {k: v for each in (spec, app, own) for k, v in object_at(each, "nodeSelector").items()}
        for part in ("tolerations", "initContainers"):
            spec[part] = [*spec.get(part, ()), *own.get(part, ())]
        spec |= {part: own[part] for part in ("affinity", "priorityClassName", "schedulerName") if part in own}
        main = {"name": "spark", "image": own.get("image") or app.get("image", "")}
        main["resources"] = _resources(own, app, template.role)
        spec["containers"] = [main, *spec.get("containers", ())[1:], *own.get("sidecars", ())]
        return pod

    def heirs(self, raw: Raw) -> Iterator[tuple[Raw, Raw | None, str]]:
        return ((each.entry, None, "") for each in self.templates(raw))


def _resources(own: Raw, app: Raw, role: str) -> Raw:
    conf = object_at(app, "sparkConf")

    def setting(field: str, key: str) -> str | None:
        value = own.get(field) or conf.get(f"spark.{role}.{key}")
        return None if value is None else str(value)

    memory, is_jvm = _mebibytes(setting("memory", "memory") or "1g"), app.get("type") not in ("Python", "R")
    factor = float(app.get("memoryOverheadFactor") or (0.1 if is_jvm else 0.4))
    overhead = setting("memoryOverhead", "memoryOverhead")
    memory += _mebibytes(overhead) if overhead else max(int(memory * factor), _LEAST_OVERHEAD)
    if role == "executor" and app.get("type") == "Python":
        memory += _mebibytes(conf.get("spark.executor.pyspark.memory", "0"))
    if role == "executor" and conf.get("spark.memory.offHeap.enabled") == "true":
        memory += _mebibytes(conf.get("spark.memory.offHeap.size", "0"), unit="b")
    limits = {"memory": f"{memory}Mi"} | ({"cpu": own["coreLimit"]} if "coreLimit" in own else {})
    if gpu := object_at(own, "gpu"):
        limits[gpu.get("name", "")] = str(gpu.get("quantity", 0))
    return {"requests": {"cpu": own.get("coreRequest") or setting("cores", "cores") or "1"}, "limits": limits}


def _mebibytes(text: str, unit: str = "m") -> int:
    """`unit` is that of a bare number, which differs among Spark's settings."""
    if not (found := re.fullmatch(r"([0-9]{1,15})(?:([kmgtp])b?|(b))?", text.strip().lower())):
        raise ValueError(f"{text[:40]!r} is no amount of memory that Spark reads, such as 512m or 2g")
    return int(int(found[1]) * _MIB[found[2] or found[3] or unit])
