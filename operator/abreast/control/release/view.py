"""The read-only inputs that `next_action` uses besides the gang's own state."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.api.selectors import Selector
from abreast.cluster.cache import Cache
from abreast.control.bind_plugin import Binding


class CanaryProgress(NamedTuple):
    epoch: int = 0  # counts kube-scheduler's restarts
    passed: int = 0  # the highest ticket that has been answered
    trouble: Cause | None = None  # why the canary is not being answered


class View(NamedTuple):
    cache: Cache
    canary: CanaryProgress = CanaryProgress()
    reserved: Mapping[Key, Mapping[str, Binding]] = {}  # members reserved with the bind plugins: by gang, then UID
    gang_only: Selector | None = None  # selects the nodes that run only gang members, and so need no holds
    dropped_fields: Collection[str] = ()  # those of the status or its attempt that the installed CRD does not store
