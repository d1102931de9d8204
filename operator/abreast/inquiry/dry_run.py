"""Predicts, for `abreast plan`, what would happen if the given manifests were applied now."""

from collections import Counter
from collections.abc import Sequence

from abreast.adapters.adapter import Kind
from abreast.adapters.workload_admission import admit_workload, record_submitter
from abreast.api import names
from abreast.api.flavor import FlavorSpec
from abreast.api.foreign import parse_foreign
from abreast.api.model import Model, check_strictly, describe_error
from abreast.api.objects import Key, Raw, as_name, is_name, timestamp
from abreast.api.pod import Member
from abreast.api.podgroup import PodGroupSpec
from abreast.api.queue import QueueSpec
from abreast.api.resource_claim import CLAIM_FIELDS
from abreast.api.tenants import shown_to
from abreast.control.scheduler.warnings import warnings_of
from abreast.gang.admission import PodRefusedError, admit
from abreast.gang.declaration import implicit_group, queue_of
from abreast.gang.spelling import key_mistakes
from abreast.gang.status import PlanResult, build_status
from abreast.inquiry.manifests import Manifest
from abreast.inquiry.new_pods import create_claim, create_pod, create_workload, makes_pods
from abreast.inquiry.subject import summary
from abreast.inquiry.times import estimated
from abreast.inquiry.what_if import WhatIf
from abreast.kube.errors import SetupError
from abreast.kube.schema import check_fields
from abreast.workloads.kind import WorkloadKind
from abreast.workloads.workload import Workload

_FIELDS: dict[str, type[Model]] = {"PodGroup": PodGroupSpec, "Queue": QueueSpec, "Flavor": FlavorSpec}
_OURS = (*_FIELDS, "QoSNodeResource")
_CLUSTER_WIDE = {("scheduling.k8s.io/v1", "PriorityClass"), ("storage.k8s.io/v1", "StorageClass"), ("v1", "Namespace")}
_CLUSTER_WIDE |= {("resource.k8s.io/v1", "DeviceClass"), ("resource.k8s.io/v1", "ResourceSlice")}


def dry_run(world: WhatIf, manifests: Sequence[Manifest], namespace: str, user: str = "") -> Raw:
    submission = _Submission(world, namespace, user)
    for manifest in sorted(
        manifests,
        key=lambda each: (
            makes_pods(world, each.body),
            each.kind == "PersistentVolumeClaim",
            "Flavor" not in each.kind,
        ),
    ):
        try:
            submission.apply(manifest)
        except KeyError as error:
            raise manifest.error(f"it lacks the field {error}") from error
        except (PodRefusedError, ValueError, TypeError, AttributeError) as error:
            raise manifest.error(describe_error(error).removeprefix(f"{type(error).__name__}: ")) from error
    if not submission.gangs:
        raise SetupError(
            "these manifests hold no gang: they have no PodGroup, "
            f"and no workload or pod with the label {names.QUEUE_LABEL} or {names.GROUP_LABEL}"
            + "".join(f"; {each}" for each in submission.warnings[:1])
        )
    for key in submission.gangs:
        submission.make_group(key)
    world.plan(submission.gangs)
    for key in submission.gangs:
        if (workload := world.state(key).assessment.gang.workload) and workload.idle_roles:
            earlier = " and ".join(sorted(workload.idle_roles))
            submission.warnings.append(f"the plan for {key} is for the pods that come once {earlier} has finished")
        submission.warnings += [
            event.message for _, event in warnings_of(world.state(key).assessment.gang, world.cache)
        ]
    estimates = world.estimates({key for key in submission.gangs if world.state(key).place_in_line})
    return {
        "gangs": [_verdict(world, key) | estimated(estimates.get(key)) for key in submission.gangs],
        "now": timestamp(world.now),
        "warnings": list(dict.fromkeys(submission.warnings)),
    }


class _Submission:
    """Applies manifests to the simulated cluster, and collects the gangs that they create and any warnings."""

    def __init__(self, world: WhatIf, namespace: str, user: str) -> None:
        self._world, self._namespace, self._user, self._adapters = (
            world,
            namespace,
            {"username": user},
            world.cache.adapters,
        )
        self._live = {
            pod.group_key for pod in world.cache.pods.records.values() if isinstance(pod, Member) and not pod.finished
        } | {key for key in world.cache.gangs.workloads.queued_gangs() if _is_unfinished(world, key)}
        self.gangs: dict[Key, None] = {}
        self.warnings: list[str] = []

    def apply(self, manifest: Manifest) -> None:
        body, which = manifest.body, (manifest.body["apiVersion"], manifest.kind)
        theirs = next((kind for kind in self._adapters.kinds if (kind.api_version, kind.kind) == which), None)
        kind = theirs.ours if theirs else manifest.kind
        if (named := body["metadata"].get("namespace")) and self._world.reader not in ("", named):
            raise SetupError(
                f"you ask in the namespace {self._world.reader}, so no manifest may be for another; use -n"
            )
        if theirs and not theirs.is_mirrored:
            self._put_lookup(theirs, body)
            return
        if which in _CLUSTER_WIDE or kind in ("Queue", "Flavor", "QoSNodeResource"):
            body["metadata"].pop("namespace", None)
        else:
            body["metadata"].setdefault("namespace", self._namespace)
        if theirs:
            given = {"uid": "", "resourceVersion": "0", "creationTimestamp": timestamp(self._world.now)}
            if translation := theirs.translate_for(
                parse_foreign(body | {"metadata": body["metadata"] | given}), self._world.cache.queue_tree.flavors
            ):
                self.warnings += [f"Abreast can't honour {field}" for field in translation.ignored]
                meta = body["metadata"] | ({"name": as_name(body["metadata"]["name"])} if kind == "PodGroup" else {})
                self._put(
                    kind, {"metadata": meta, "spec": {k: v for k, v in translation.spec.items() if v is not None}}
                )
        elif which in _CLUSTER_WIDE or kind in CLAIM_FIELDS or (which[0] == names.API_VERSION and kind in _OURS):
            self._put(kind, body)
        elif any(which == (each.api_version, each.kind) for each in self._world.cache.kinds.references):
            self._world.put(kind, body)
        elif which == ("v1", "PersistentVolumeClaim"):
            check_fields(kind, body)
            create_claim(self._world, body)
        elif makes_pods(self._world, body):
            known = self._world.cache.kinds.find(*which)
            _check_workload(known, body)
            self.warnings += key_mistakes(kind, body, known.pod_templates(body) if known else None)
            for made in create_workload(self._world, body, self._admit):
                if isinstance(made, Workload):
                    self._add_gang(Key(made.namespace, made.gang or ""))
                else:
                    self._create(made)
        else:
            self.warnings.append(
                f"the {manifest.kind} {body['metadata']['name']} ({which[0]}) plays no part in this plan"
            )

    def _put_lookup(self, kind: Kind, body: Raw) -> None:
        if kind not in self._world.cache.lookups:
            self.warnings.append(f"the {kind.kind} {body['metadata']['name']} counts in a plan only once it is applied")
            return
        body["metadata"] |= {"namespace": body["metadata"].get("namespace", self._namespace) * (kind.ours == "alias")}
        self._world.put(kind.kind, body)

    def make_group(self, key: Key) -> None:
        cache = self._world.cache
        if key not in cache.groups.records:
            members = cache.gangs.pods_of(key)
            workload = cache.gangs.workloads.of(key, members)
            queue = queue_of(members, cache.queue_names(key.namespace), workload)
            if (body := implicit_group(key, members, cache.owners, queue, workload)) is None:
                if workload:
                    raise SetupError(
                        f"the {workload.kind.name} {workload.key} has no pods, as far as its manifest says"
                    )
                raise SetupError(
                    f"the pods name the PodGroup {key}, which is neither in these manifests nor in the cluster"
                )
            self._world.put("PodGroup", body)

    def _put(self, kind: str, body: Raw) -> None:
        if kind == "PodGroup" and not is_name(body["metadata"]["name"]):
            raise ValueError("metadata.name must be at most 63 lower-case letters, digits, '-' and '.'")
        if kind in _FIELDS:
            check_strictly(_FIELDS[kind], body.get("spec", {}), "spec.")
        if problem := self._world.problem_with(kind, self._world.put(kind, body)):
            raise ValueError(problem)
        if kind == "PodGroup":
            self._add_gang(Key(body["metadata"]["namespace"], body["metadata"]["name"]))

    def _admit(self, workload: Raw) -> None:
        admit_workload(self._adapters, workload, queued=self._is_queued(workload))
        self.warnings += record_submitter(self._adapters, workload, None, self._user)

    def _is_queued(self, body: Raw) -> bool:
        return names.QUEUE_LABEL in self._world.cache.occupancy.namespaces.get(body["metadata"]["namespace"], {})

    def _create(self, pod: Raw) -> None:
        world = self._world
        world.cache.gangs.workloads.defaults.apply(pod)
        self.warnings += self._adapters.adapt(pod) + admit(pod, queued=self._is_queued(pod))
        self._adapters.record_user({"apiVersion": "v1", "kind": "Pod"} | pod, None, self._user)
        created = create_pod(world, pod)
        if problem := world.problem_with("Pod", created):
            raise ValueError(problem)
        if isinstance(member := world.cache.pods.by_uid[created["metadata"]["uid"]], Member):
            self._add_gang(member.group_key)

    def _add_gang(self, key: Key) -> None:
        if key in self._live:
            raise SetupError(
                f"the gang {key} has been submitted already; ask `kubectl abreast why {key.name} -n {key.namespace}`"
            )
        self.gangs[key] = None


def _is_unfinished(world: WhatIf, gang: Key) -> bool:
    workload = world.cache.gangs.workloads.of(gang)
    return workload is not None and workload.outcome is None


def _check_workload(kind: WorkloadKind | None, body: Raw) -> None:
    for name, part in kind.typed_parts(body) if kind else [(body["kind"], body)]:
        check_fields(name, part)


def _verdict(world: WhatIf, key: Key) -> Raw:
    state = world.state(key)
    placement, pods = state.placement, state.assessment.gang.waiting
    told = summary(
        key,
        build_status(
            state.assessment,
            PlanResult(placement.assigned, placement.no_fit, place_in_line=state.place_in_line),
            world.now,
        ),
    )
    placed = {pod.name: placement.assigned[pod.uid] for pod in pods if pod.uid in placement.assigned}
    victims = placement.victims
    if suspended := next((each for each in state.assessment.gang.workloads if each.is_held_by_user), None):
        then = "it would start" if placed else f"it would wait: {told['message']}"
        message = f"the {suspended.kind.name} {suspended.name} is suspended; if it were resumed now, {then}"
        placed, victims, told = {}, (), {"reason": "Suspended", "message": message}
    return {
        **key._asdict(),
        "starts": bool(placed),
        "reason": "" if placed else told["reason"],
        "message": "" if placed else told["message"],
        "members": len(pods),
        "later": len(state.assessment.expectation.absent),
        "nodes": dict(sorted(Counter(placed.values()).items())),
        "pods": placed,
        "flavor": ",".join(sorted(filter(None, set(map(world.cache.flavor_on, placed.values()))))) or None,
        "borrowsFrom": [shown_to(world.reader, each) for each in placement.lenders if placed],
        "unchecked": next((pod.shape.unmodelled for pod in pods if pod.shape.unmodelled), None),
        "evicts": [
            {"kind": each.kind, "namespace": each.namespace, "name": each.name}
            if world.reader in ("", each.namespace)
            else {"kind": each.kind, "namespace": "", "name": ""}
            for each in victims
        ],
    }
