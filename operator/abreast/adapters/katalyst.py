"""The adapter for Katalyst's reclaimed pods and its CustomNodeResource."""

from collections.abc import Mapping

from abreast.adapters.adapter import Adapter, Joining, Kind, Translation, others
from abreast.api import names
from abreast.api.foreign import Foreign
from abreast.api.objects import Raw, containers_of
from abreast.api.quantity import format_amount, parse_amount

_LEVEL = "katalyst.kubewharf.io/qos_level"
_RESOURCES = {
    "cpu": "resource.katalyst.kubewharf.io/reclaimed_millicpu",
    "memory": "resource.katalyst.kubewharf.io/reclaimed_memory",
}


class NodeResources(Kind):
    api_version = "node.katalyst.kubewharf.io/v1alpha1"
    kind = "CustomNodeResource"
    ours = "QoSNodeResource"
    gets_status = False  # Katalyst's agent owns the status

    def translate(self, theirs: Foreign) -> Translation:
        offered = (theirs.status.get("resources") or {}).get("allocatable") or {}
        reclaimed = {native: _as_native(native, offered.get(name, 0)) for native, name in _RESOURCES.items()}
        taints = [
            {"key": each["key"], "value": each.get("value", ""), "effect": "NoSchedule"}
            for each in theirs.spec.get("taints") or ()
            if each.get("qosLevel", "reclaimed_cores") == "reclaimed_cores"
        ]
        return Translation({"reclaimed": reclaimed, "taints": taints}, others(theirs.spec, ("taints",)))


class Katalyst(Adapter):
    scheduler_names = ("katalyst-scheduler",)
    kinds = (NodeResources(),)

    def join(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Joining | None:
        level = annotations.get(_LEVEL, "shared_cores")
        if level == "reclaimed_cores":
            return Joining({names.QOS_LABEL: names.QOS_RECLAIMED})
        warning = f"Abreast ignores {_LEVEL}: {level[:40]}; the pod gets ordinary resources"
        return None if level == "shared_cores" else Joining({}, warnings=(warning,))

    def rewrite(self, spec: Raw) -> None:
        """Convert Katalyst's resources to cpu and memory, which admission then moves to Abreast's reclaimed resources.

        A stock kubelet enforces a container's limits only for the native resources.
        """
        for container in containers_of(spec):
            for amounts in (container.get("resources") or {}).values():
                for native, name in _RESOURCES.items():
                    if isinstance(amounts, dict) and name in amounts:
                        amounts[native] = _as_native(native, amounts.pop(name))


def _as_native(native: str, quantity: str | int) -> str:
    return format_amount(native, parse_amount(_RESOURCES[native], quantity))
