"""Makes stand-ins from a workload's templates, so that its gang can be planned before its pods exist."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from abreast.api import names
from abreast.api.objects import Key, Raw, containers_of, timestamp
from abreast.api.pod import Member, Pod
from abreast.api.pod_defaults import PodDefaults
from abreast.api.podgroup import ExpectedToleration, ObservedPod
from abreast.api.quantity import format_amount, parse_amounts
from abreast.api.requests import effective_request
from abreast.api.selectors import equalities, parse_toleration
from abreast.api.templates import pod_of
from abreast.gang.admission import PodRefusedError, admit
from abreast.workloads.workload import PodSet, Workload


class StandIns:
    """The stand-ins for one pod set. Each is made once, so an unchanged gang's demand is quick to compare."""

    def __init__(self, pod_set: PodSet, model: Member, observed: Sequence[ObservedPod]) -> None:
        self.pod_set, self._made = pod_set, dict[int, Member]()
        self._checksum = f"{zlib.crc32(repr((model.role, model.shape)).encode()):08x}"
        seen = next((each for each in observed if each.template == self._checksum), None)
        self.model = _as_observed(model, seen) if seen else model

    def absent(self, ranks: range, members: Sequence[Member], count: int) -> list[Member]:
        """Returns `count` stand-ins, with the lowest of these ranks that no member has."""
        taken = {pod.rank for pod in members}
        return [self._at(rank) for rank in islice((each for each in ranks if each not in taken), max(count, 0))]

    def observe(self, pod: Member) -> ObservedPod:
        """Returns what the status records of a pod of this set, so that later stand-ins are like it."""
        # A pod that comes later may have been tied to its leader's domain, which holds only for that run.
        selector = (pod if self.pod_set.first else self.model).shape.node_selector
        return ObservedPod(
            template=self._checksum,
            count=0,
            requests={name: format_amount(name, amount) for name, amount in pod.requests if name != "pods"},
            node_selector={each.key: each.values[0] for each in selector},
            tolerations=[
                ExpectedToleration.model_validate({field: value for field, value in each._asdict().items() if value})
                for each in pod.shape.tolerations
                if each.operator in ("Equal", "Exists")
            ],
        )

    def _at(self, rank: int) -> Member:
        if rank not in self._made:
            model = self.model
            self._made[rank] = model.with_fields(name=f"{model.name}-{rank}", uid=f"{model.uid}/{rank}", rank=rank)
        return self._made[rank]


def stand_ins_of(
    workload: Workload, gang: Key, defaults: PodDefaults, parse: Callable[[Raw], Pod], observed: Sequence[ObservedPod]
) -> Iterator[StandIns]:
    """Yields the stand-ins for each pod set. Raises ValueError if the API server would refuse such a pod."""
    for number, each in enumerate(workload.pod_sets):
        pod = _first_pod(workload, each, gang)
        pod["metadata"]["uid"] = f"{workload.uid}/{gang.name}/{number}"
        defaults.apply(pod)
        try:
            admit(pod)
        except PodRefusedError as error:
            raise ValueError(str(error)) from error
        model = parse(pod)
        assert isinstance(model, Member)
        limited = [{"name": "", "resources": {"requests": _resources(c, "limits")}} for c in pod["spec"]["containers"]]
        limits = effective_request({"spec": {"containers": limited}})
        yield StandIns(each, replace(model, role=each.role, is_stand_in=True, limits=limits), observed)


def _first_pod(workload: Workload, pod_set: PodSet, gang: Key) -> Raw:
    pod = pod_of(pod_set.template, workload.namespace)
    meta, spec = pod["metadata"], pod["spec"]
    meta["labels"] = meta.get("labels", {}) | pod_set.selector | {names.GROUP_LABEL: gang.name}
    meta |= {
        "name": f"{workload.name}-{pod_set.role}".rstrip("-"),
        "resourceVersion": "0",
        "creationTimestamp": timestamp(workload.created),
        "ownerReferences": [workload.reference.to_raw() | {"controller": True}],
    }
    spec.pop("schedulingGates", None)
    spec.pop("nodeName", None)
    # An ephemeral volume's claim is created with its pod.
    spec["volumes"] = [each for each in spec.get("volumes") or () if "ephemeral" not in each]
    for container in containers_of(spec):
        container.setdefault("image", "")
    # Many clusters taint a GPU node with the resource's name, and let admission add the toleration. Without it here the
    # gang would never be resumed. If the real pods lack it, the gang is planned as they are from then on.
    extended = sorted({name for each in containers_of(spec) for name in _resources(each, "requests") if "/" in name})
    added = [{"key": name, "operator": "Exists", "effect": "NoSchedule"} for name in extended]
    spec["tolerations"] = [*(spec.get("tolerations") or ()), *added]
    return pod


def _resources(container: Raw, part: str) -> Raw:
    return (container.get("resources") or {}).get(part) or {}


def _as_observed(model: Member, seen: ObservedPod) -> Member:
    requests = parse_amounts(seen.requests | {"pods": 1})
    tolerations = tuple(parse_toleration(each.to_raw()) for each in seen.tolerations)
    shape = replace(model.shape, requests=requests, node_selector=equalities(seen.node_selector))
    return replace(model, requests=requests, shape=replace(shape, tolerations=tolerations))
