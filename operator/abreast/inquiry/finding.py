"""Defines the result of one `abreast doctor` check."""

from typing import Literal, NamedTuple

REINSTALL = "run `helm upgrade` with this version's chart, or `kubectl apply -k deploy`"


class Finding(NamedTuple):
    result: Literal["ok", "warning", "failed", "unknown"]
    detail: str
    remedy: str = ""
