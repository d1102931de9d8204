"""The records of Namespaces, ResourceQuotas and PodDisruptionBudgets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from abreast.api.objects import Raw, Record, identity
from abreast.api.pod import Pod
from abreast.api.quantity import parse_amount
from abreast.api.selectors import Selector, parse_requirements, parse_selector, selects


@dataclass(frozen=True, slots=True, kw_only=True)
class Namespace(Record):
    labels: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Quota(Record):
    hard: Mapping[str, str]
    used: Mapping[str, str]
    scoped: bool = False  # the quota has scopes, so it applies to only some pods
    classes: Selector = ()  # if those scopes are all about priority classes: what a pod's class must satisfy

    def covers_class(self, name: str | None) -> bool:
        return bool(self.classes) and all(each.accepts(name) for each in self.classes)

    def room(self) -> Iterator[tuple[str, str, int]]:
        """Yield each key of the quota, the resource that the key limits, and the amount that is left."""
        for key, hard in sorted(self.hard.items()):
            resource = key.removeprefix("count/").removeprefix("requests.").removeprefix("limits.")
            yield key, resource, parse_amount(resource, hard) - parse_amount(resource, self.used.get(key, "0"))


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget(Record):
    """A PodDisruptionBudget."""

    selector: Selector | None
    allowed: int  # status.disruptionsAllowed
    frees_unready: bool = True  # a running pod that is not Ready can be evicted without using up the budget

    def covers(self, pod: Pod) -> bool:
        """Whether the eviction API consults this budget for the pod."""
        runs = (pod.ready or pod.phase == "Running") and not pod.terminating
        return runs and pod.namespace == self.namespace and selects(self.selector, pod.labels)

    def charges(self, pod: Pod, *, evicted: bool) -> bool:
        """Whether removing the pod uses up one of the allowed disruptions.

        `evicted` is false for a pod that is removed by suspending its Job. Such a pod counts only if it is Ready, since
        an unready pod may just be waiting for a peer.
        """
        return (pod.ready or (evicted and not self.frees_unready)) and self.covers(pod)


class BudgetIndex:
    """Finds the PodDisruptionBudgets that select a pod. A namespace may have one for each of a thousand workloads."""

    def __init__(self, budgets: Iterable[Budget]) -> None:
        # By namespace, and by a label that their pods must have, if there is one.
        self._by_label: dict[str, dict[tuple[str, str] | None, list[Budget]]] = {}
        for budget in budgets:
            among = next((each for each in budget.selector or () if each.operator == "In"), None)
            for label in {(among.key, value) for value in among.values} if among else [None]:
                self._by_label.setdefault(budget.namespace, {}).setdefault(label, []).append(budget)

    def __bool__(self) -> bool:
        return bool(self._by_label)

    def of(self, pods: Sequence[Pod]) -> list[Budget]:
        """Those that select any of these pods of one namespace, by name."""
        if not (by_label := self._by_label.get(pods[0].namespace) if pods else None):
            return []
        found = {
            each.name: each
            for pod in pods
            for label in (None, *pod.labels.items())
            for each in by_label.get(label, ())
            if selects(each.selector, pod.labels)
        }
        return [found[name] for name in sorted(found)]


def overlapping(budgets: Sequence[Budget], pod: Pod) -> list[str]:
    """Return the names of the budgets that cover the pod, if there is more than one.

    The eviction API refuses to evict such a pod, whatever the budgets allow.
    """
    found = sorted(budget.name for budget in budgets if budget.covers(pod))
    return found if len(found) > 1 else []


def parse_namespace(raw: Raw) -> Namespace:
    return Namespace(**identity(raw), labels=raw["metadata"].get("labels") or {})


def parse_quota(raw: Raw) -> Quota:
    spec, status = raw.get("spec", {}), raw.get("status", {})
    stated = spec.get("scopeSelector", {}).get("matchExpressions") or ()
    scopes = [*(each | {"key": each["scopeName"]} for each in stated)]
    scopes += [{"key": name, "operator": "Exists"} for name in spec.get("scopes") or ()]
    return Quota(
        **identity(raw),
        hard=status.get("hard") or {},
        used=status.get("used") or {},
        scoped=bool(spec.keys() & {"scopes", "scopeSelector"}),
        classes=parse_requirements(scopes) if all(each["key"] == "PriorityClass" for each in scopes) else (),
    )


def parse_budget(raw: Raw) -> Budget:
    status = raw.get("status", {})
    # Like the eviction API, ignore a status that is older than the spec.
    current = status.get("observedGeneration", 0) >= raw["metadata"].get("generation", 0)
    return Budget(
        **identity(raw),
        selector=parse_selector(raw.get("spec", {}).get("selector")),
        allowed=status.get("disruptionsAllowed", 0) if current else 0,
        frees_unready=raw.get("spec", {}).get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
        or status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0,
    )
