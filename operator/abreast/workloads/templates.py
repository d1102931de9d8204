"""Reads a workload's role and counts, and builds the pods that its controller would create from a template."""

from collections.abc import Iterator

from abreast.api import names
from abreast.api.objects import OwnerRef, Raw
from abreast.api.podgroup import MAX_MEMBERS
from abreast.api.templates import pod_of


def role_of(workload: Raw) -> str:
    labels: dict[str, str] = workload["spec"].get("template", {}).get("metadata", {}).get("labels") or {}
    return labels.get(names.ROLE_LABEL, "")


def pods_of(workload: Raw, template: Raw, size: int, rank_key: str | None, prefix: str = "") -> Iterator[Raw]:
    """Yields the first `size` pods that the workload would create, each with its index under `rank_key`."""
    for rank in range(size):
        pod = pod_of(template, workload["metadata"]["namespace"])
        pod["metadata"] |= child_metadata(workload, f"{prefix}{rank}")
        if rank_key:
            pod["metadata"]["annotations"] = pod["metadata"].get("annotations", {}) | {rank_key: str(rank)}
        yield pod | {"apiVersion": "v1", "kind": "Pod"}


def child_metadata(owner: Raw, suffix: str) -> Raw:
    meta = owner["metadata"]
    reference = OwnerRef(owner["apiVersion"], owner["kind"], meta["name"], meta["uid"]).to_raw() | {"controller": True}
    return {"namespace": meta["namespace"], "name": f"{meta['name']}-{suffix}", "ownerReferences": [reference]}


def check_count(spec: Raw, field: str, *, bounded: bool = True) -> None:
    """Raises ValueError if a count is invalid, in a manifest that no API server has validated."""
    value = spec.get(field, 1)
    if type(value) is not int or value < 0 or (bounded and value > MAX_MEMBERS):
        span = f"from 0 to {MAX_MEMBERS}" if bounded else "of 0 or more"
        raise ValueError(f"{field} must be a whole number {span}, not {value!r}")
