"""Resolves the argument of `abreast why` to a gang, and summarizes gangs from their status."""

from typing import NamedTuple

from abreast.api import names
from abreast.api.objects import Key, Raw
from abreast.api.pod import Member
from abreast.api.podgroup import Phase, PodGroupStatus
from abreast.api.text import did_you_mean
from abreast.cluster.cache import Cache
from abreast.gang.membership import lineage
from abreast.kube.errors import SetupError
from abreast.workloads.workload import Workload

_KINDS = {
    **dict.fromkeys(("", "gang", "gangs", "podgroup", "podgroups"), "gang"),
    **dict.fromkeys(("pod", "pods", "po"), "pod"),
}
_NO_GANG = f"it needs the label {names.QUEUE_LABEL}, and `kubectl describe` may say more"
_SHORT_NAMES = {"cj": "cronjob", "deploy": "deployment", "rs": "replicaset", "sts": "statefulset"}
_SHORT_NAMES |= {"js": "jobset", "lws": "leaderworkerset", "sparkapp": "sparkapplication"}


class Subject(NamedTuple):
    """The gang, workload or pod that the user asks about."""

    kind: str
    key: Key

    def gang(self, cache: Cache) -> Key:
        """Returns the subject's gang or, if it has several, the first that does not run."""
        gangs = self.gangs(cache)
        live = (key for key in gangs if not _has_ended(key, cache))
        return next((key for key in live if cache.groups.records[key].status.phase != Phase.RUNNING), gangs[0])

    def gangs(self, cache: Cache) -> list[Key]:
        keys = [self.key] if self.kind == "gang" else self._gangs_of_pods(cache)
        return [key for key in keys if key in cache.groups.records] or [self._checked(keys[0], cache)]

    @staticmethod
    def _checked(key: Key, cache: Cache) -> Key:
        if malformed := cache.groups.malformed.get(key):
            raise SetupError(f"the PodGroup {key} is malformed: {malformed[1]}")
        if key in cache.groups.records:
            return key
        if not key.name:
            raise SetupError(f"it has the gate {names.GATE} but no label {names.GROUP_LABEL}; create it again with one")
        if waiting := len(cache.gangs.pods_of(key)):
            raise SetupError(f"the PodGroup {key} does not exist, and its pods ({waiting}) wait for it; create it")
        here = [each.name for each in cache.groups.records if each.namespace == key.namespace]
        hint = did_you_mean(key.name, here) or next(
            (f"; did you mean {each}?" for each in sorted(here) if each.partition("-")[2] == key.name), ""
        )
        raise SetupError(f"there is no gang {key.name} in the namespace {key.namespace}{hint}")

    def _gangs_of_pods(self, cache: Cache) -> list[Key]:
        uids = self._uids(cache)
        # A workload's children, and theirs.
        uids |= {uid for uid, each in cache.owners.items() if uids & _ancestors(each, cache)}
        pods = (pod for pod in cache.pods.records.values() if isinstance(pod, Member))
        gangs = {pod.group_key for pod in pods if {pod.uid, pod.controller} & uids and not pod.finished}
        for key, group in cache.groups.records.items():  # a suspended workload has no pods
            owners = {each.uid for each in group.status.attempt.owners} if group.status.attempt else set()
            gangs.update([key] if uids & (owners | group.owner_uids) else [])
        if gangs:
            return sorted(gangs, key=lambda key: (_has_ended(key, cache), key))
        own = (cache.owners[uid] for uid in uids if uid in cache.owners)
        why = next(
            filter(None, (each.mistake or each.problem or (each.queued and each.why_no_gang) for each in own)), None
        )
        raise SetupError(f"the {self.kind} {self.key} is in no gang; {why or _NO_GANG}")

    def _uids(self, cache: Cache) -> set[str]:
        if self.kind == "pod":
            uids = {pod.uid} if (pod := cache.pods.records.get(self.key)) else set()
        else:
            word, _, group = self.kind.partition(".")
            kinds = [each for each in cache.kinds.kinds if word in (each.name.lower(), each.resource.plural)]
            kinds = [each for each in kinds if each.resource.group.startswith(group)]
            if not kinds:
                known = ", ".join(sorted({each.name.lower() for each in cache.kinds.kinds}))
                raise SetupError(f"Abreast knows no kind {self.kind}; write NAME, or KIND/NAME with pod, {known}")
            here = [each for each in cache.owners.values() if each.namespace == self.key.namespace]
            references = [*(each.reference for each in here), *(each.parent for each in here if each.parent)]
            named = (each for each in references if each.name == self.key.name)
            uids = {each.uid for each in named if any(kind.resource.is_kind_of(each) for kind in kinds)}
            if not (uids or any(each.watched for each in kinds)):
                raise SetupError(
                    f"no pod or Job in the namespace {self.key.namespace} belongs to a {self.kind} {self.key.name}; "
                    "check the name, and that its controller runs"
                )
        if not uids:
            raise SetupError(f"there is no {self.kind} {self.key.name} in the namespace {self.key.namespace}")
        return uids


def _ancestors(workload: Workload, cache: Cache) -> set[str]:
    return {each.parent.uid for each in lineage(workload, cache.owners) if each.parent}


def _has_ended(gang: Key, cache: Cache) -> bool:
    group = cache.groups.records.get(gang)
    return group is not None and group.status.phase in (Phase.SUCCEEDED, Phase.FAILED)


def parse_subject(text: str, namespace: str) -> Subject:
    kind, _, name = text.lower().rpartition("/")
    if not name:
        raise SetupError(f"{text!r} is not NAME or KIND/NAME, such as job/train")
    return Subject(_KINDS.get(kind.partition(".")[0]) or _SHORT_NAMES.get(kind, kind), Key(namespace, name))


def summary(key: Key, status: PodGroupStatus) -> Raw:
    reason = _unhealthy_reason(status) or next(
        (each.reason for each in status.conditions if each.type == "Scheduled"), ""
    )
    return {**key._asdict(), "phase": str(status.phase or ""), "reason": reason, "message": status.message}


def waiting_gangs(cache: Cache, namespace: str) -> list[Raw]:
    """Summarize the gangs that have yet to run, or have a member that is not Ready. No `namespace` means all."""
    return [
        summary(key, group.status) | {"queue": group.spec.queue, "place": group.status.place_in_line}
        for key, group in sorted(cache.groups.records.items())
        if namespace in ("", key.namespace)
        and (
            group.status.phase not in (Phase.RUNNING, Phase.SUCCEEDED, Phase.FAILED) or _unhealthy_reason(group.status)
        )
    ]


def _unhealthy_reason(status: PodGroupStatus) -> str:
    return next((each.reason for each in status.conditions if each.type == "MembersHealthy"), "")
