"""The generic record of a custom resource that another project defines, such as a Volcano PodGroup."""

from dataclasses import dataclass
from datetime import datetime

from abreast.api.objects import Raw, Record, identity


@dataclass(frozen=True, slots=True, kw_only=True)
class Foreign(Record):
    created: datetime
    terminating: bool
    annotations: dict[str, str]
    spec: Raw
    status: Raw


def parse_foreign(raw: Raw) -> Foreign:
    meta = raw["metadata"]
    return Foreign(
        **identity(raw),
        created=datetime.fromisoformat(meta["creationTimestamp"]),
        terminating="deletionTimestamp" in meta,
        annotations=meta.get("annotations") or {},
        spec=raw.get("spec") or {},
        status=raw.get("status") or {},
    )
