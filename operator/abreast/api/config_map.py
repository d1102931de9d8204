"""The record of a ConfigMap in the operator's namespace, where it keeps run times and usage."""

from dataclasses import dataclass

from abreast.api.objects import Raw, Record, identity
from abreast.api.run_times import RunTimes, stored_run_times
from abreast.api.usage import StoredDay, stored_day


@dataclass(frozen=True, slots=True, kw_only=True)
class ConfigMap(Record):
    times: RunTimes
    usage: StoredDay | None


def parse_config_map(raw: Raw) -> ConfigMap:
    return ConfigMap(**identity(raw), times=stored_run_times(raw), usage=stored_day(raw))
