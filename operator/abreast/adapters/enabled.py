"""Applies the adapters that the configuration enables to pods."""

import json
from collections.abc import Iterator, Sequence

from abreast.adapters.adapter import Adapter, Joining
from abreast.adapters.coscheduling import Coscheduling
from abreast.adapters.godel import Godel
from abreast.adapters.katalyst import Katalyst
from abreast.adapters.kueue import Kueue
from abreast.adapters.pfnet import Pfnet
from abreast.adapters.volcano import Volcano
from abreast.api import names
from abreast.api.config import AdapterName, Config
from abreast.api.grouping import is_ours
from abreast.api.objects import Raw
from abreast.api.pod import Pod, parse_pod
from abreast.api.stated_spec import read_spec
from abreast.gang.admission import PodRefusedError
from abreast.workloads.fields import object_at
from abreast.workloads.kind import WorkloadKind
from abreast.workloads.registry import Registry
from abreast.workloads.users import record_user

ADAPTERS: dict[AdapterName, type[Adapter]] = {
    "coscheduling": Coscheduling,
    "volcano": Volcano,
    "godel": Godel,
    "pfnet": Pfnet,
    "kueue": Kueue,
    "katalyst": Katalyst,
}


class Adapters:
    def __init__(self, config: Config) -> None:
        self._scheduler = config.adapter_settings.scheduler_name
        self._enabled = [ADAPTERS[name](config.adapter_settings) for name in dict.fromkeys(config.adapters)]
        self.kinds = [kind for adapter in self._enabled for kind in adapter.kinds]
        self.workloads = Registry(config.workloads)
        self.requeues_on_drain = config.health.requeue_on_drain
        self._trusted = config.trusted_submitters
        self.knows_users = config.webhook is not None  # with no webhook, anyone could have written the annotation

    def record_user(self, raw: Raw, old: Raw | None, user_info: Raw) -> list[str]:
        return record_user(self.workloads, raw, old, user_info, self._trusted) if user_info.get("username") else []

    def adapt(self, pod: Raw) -> list[str]:
        """Translate a new pod in place, at admission, and return the warnings for the user."""
        meta, spec, warnings = pod["metadata"], pod["spec"], list[str]()
        joinings = list(self._joinings(meta))
        for adapter, joining in joinings:
            meta.update(_with(meta, joining))
            adapter.rewrite(spec)
            warnings += joining.warnings
        scheduler = spec.get("schedulerName", names.STOCK_SCHEDULER)
        theirs = any(scheduler in adapter.scheduler_names for adapter in self._enabled)
        if scheduler not in (names.STOCK_SCHEDULER, names.SCHEDULER) and (
            theirs or any(each.labels for _, each in joinings)
        ):
            spec["schedulerName"] = self._scheduler if is_ours(meta.get("labels") or {}, {}) else names.STOCK_SCHEDULER
        return warnings

    def claims(self, template: Raw) -> bool:
        """Whether the pods of this template will be members of a gang."""
        meta, spec = object_at(template, "metadata"), object_at(template, "spec")
        theirs = any(spec.get("schedulerName") in adapter.scheduler_names for adapter in self._enabled)
        try:
            return theirs or is_ours(meta.get("labels") or {}, spec) or any(self._joinings(meta))
        except PodRefusedError:
            return False

    def parse_pod(self, raw: Raw, home: str, rank_labels: Sequence[str]) -> Pod:
        """Parse a pod as if the webhook had translated it, provided that Abreast can control its scheduling."""
        meta, declared = raw["metadata"], ""
        try:
            for _, joining in self._joinings(meta) if self._enabled and _is_within_reach(raw) else ():
                meta = meta | _with(meta, joining)
                declared = json.dumps(joining.spec) if joining.spec else declared
        except PodRefusedError:
            pass  # the pod is then parsed as gated but in no gang, and gets an event that says so
        adapted = raw if meta is raw["metadata"] else raw | {"metadata": meta}
        return parse_pod(adapted, home, rank_labels, declared, self.workloads.pod_rules)

    def adapt_workload(self, kind: WorkloadKind, raw: Raw) -> tuple[Raw, list[str]]:
        """Return the workload with the label and annotation that it would have for Abreast, and any warnings.

        They are not stored, so that an edit of the other scheduler's keys still counts.
        """
        meta, warnings = raw["metadata"], list[str]()
        templates = [object_at(each, "metadata") for each in kind.pod_templates(raw)] if self._enabled else []
        for joining in filter(None, (adapter.join_workload(meta, templates) for adapter in self._enabled)):
            meta, warnings = meta | _with(meta, joining), [*warnings, *joining.warnings]
            own, error = read_spec(object_at(meta, "annotations").get(names.SPEC_ANNOTATION, ""))
            if joining.spec and not error:
                merged = {names.SPEC_ANNOTATION: json.dumps(joining.spec | json.loads(own or "{}"))}
                meta = meta | {"annotations": object_at(meta, "annotations") | merged}
        return raw if meta is raw["metadata"] else raw | {"metadata": meta}, warnings

    def read_workload(self, kind: WorkloadKind, raw: Raw) -> Raw:
        """Like `adapt_workload`, for one that is stored already and so can't be refused."""
        try:
            return self.adapt_workload(kind, raw)[0]
        except PodRefusedError:
            return raw

    def _joinings(self, meta: Raw) -> Iterator[tuple[Adapter, Joining]]:
        for adapter in self._enabled:
            if joining := adapter.join(meta.get("labels") or {}, meta.get("annotations") or {}):
                yield adapter, joining


def _is_within_reach(pod: Raw) -> bool:
    """False for a pod that waits for another scheduler: it has no gate, and its schedulerName can't be changed."""
    spec = pod["spec"]
    return "nodeName" in spec or spec.get("schedulerName", names.STOCK_SCHEDULER) in (
        names.STOCK_SCHEDULER,
        names.SCHEDULER,
    )


def _with(meta: Raw, joining: Joining) -> Raw:
    """Return the pod's labels and annotations with the adapter's added. Values that the pod already has win."""
    changes = {"labels": joining.labels | (meta.get("labels") or {})} if joining.labels else {}
    if joining.size:
        changes["annotations"] = {names.MIN_MEMBER_ANNOTATION: str(joining.size)} | (meta.get("annotations") or {})
    return changes
