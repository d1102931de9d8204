"""The record of a DaemonSet, which keeps only the scheduling constraints and requests of its pod template."""

from dataclasses import dataclass

from abreast.api.footprint import Footprint
from abreast.api.objects import Raw, Record, identity
from abreast.api.requests import effective_request
from abreast.api.shape import Shape, parse_shape
from abreast.api.templates import pod_of


@dataclass(frozen=True, slots=True, kw_only=True)
class DaemonSet(Record):
    shape: Shape


def parse_daemon_set(raw: Raw) -> DaemonSet:
    pod = pod_of(raw["spec"]["template"], raw["metadata"]["namespace"])
    return DaemonSet(**identity(raw), shape=parse_shape(pod, effective_request(pod), Footprint()))
