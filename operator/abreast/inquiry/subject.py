"""Resolves the argument of `abreast why` to a gang, and summarizes gangs from their status."""

from typing import NamedTuple

from abreast.api import names
from abreast.api.objects import Key, Raw
from abreast.api.pod import Member
from abreast.api.podgroup import Phase, PodGroupStatus
from abreast.cluster.cache import Cache
from abreast.kube.errors import SetupError
from abreast.workloads.registry import WATCHED

_OWNERS = {kind.name.lower(): kind for kind in WATCHED if kind.owns_pods}
_KINDS = {
    **dict.fromkeys(("gang", "gangs", "podgroup", "podgroups"), "gang"),
    **{word: name for name, kind in _OWNERS.items() for word in (name, kind.resource.plural)},
    **dict.fromkeys(("pod", "pods", "po"), "pod"),
}


class Subject(NamedTuple):
    """The gang, workload or pod that the user asks about."""

    kind: str
    key: Key

    def gang(self, cache: Cache) -> Key:
        key = self.key if self.kind == "gang" else self._gang_of_pods(cache)
        if malformed := cache.groups.malformed.get(key):
            raise SetupError(f"the PodGroup {key} is malformed: {malformed[1]}")
        if key in cache.groups.records:
            return key
        if not key.name:
            raise SetupError(f"it has the gate {names.GATE} but no label {names.GROUP_LABEL}")
        if waiting := len(cache.gangs.pods_of(key)):
            raise SetupError(f"the PodGroup {key} does not exist, and its pods ({waiting}) wait for it")
        raise SetupError(f"there is no gang {key.name} in the namespace {key.namespace}")

    def _gang_of_pods(self, cache: Cache) -> Key:
        store = cache.pods if self.kind == "pod" else cache.workloads[_OWNERS[self.kind]]
        found = store.records.get(self.key)
        if found is None:
            raise SetupError(f"there is no {self.kind} {self.key.name} in the namespace {self.key.namespace}")
        for pod in cache.pods.records.values():
            if isinstance(pod, Member) and found.uid in (pod.uid, pod.owner and pod.owner.uid):
                return pod.group_key
        for key, group in cache.groups.records.items():  # a suspended workload has no pods
            if group.status.attempt and any(owner.uid == found.uid for owner in group.status.attempt.owners):
                return key
        raise SetupError(f"the {self.kind} {self.key} has no pod in a gang; `kubectl describe` says what it waits for")


def parse_subject(text: str, namespace: str) -> Subject:
    kind, _, name = text.rpartition("/")
    if (known := _KINDS.get(kind.lower().partition(".")[0] or "gang")) is None or not name:
        raise SetupError(f"{text!r} is not NAME, gang/NAME, job/NAME or pod/NAME")
    return Subject(known, Key(namespace, name))


def summary(key: Key, status: PodGroupStatus) -> Raw:
    reason = next((each.reason for each in status.conditions if each.type == "Scheduled"), "")
    return {**key._asdict(), "phase": str(status.phase or ""), "reason": reason, "message": status.message}


def waiting_gangs(cache: Cache, namespace: str) -> list[Raw]:
    """Summarize the gangs that are neither running nor finished. An empty `namespace` means all namespaces."""
    return [
        summary(key, group.status) | {"queue": group.spec.queue, "place": group.status.place_in_line}
        for key, group in sorted(cache.groups.records.items())
        if namespace in ("", key.namespace) and group.status.phase not in (Phase.RUNNING, Phase.SUCCEEDED, Phase.FAILED)
    ]
