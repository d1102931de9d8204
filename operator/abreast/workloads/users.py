"""Records on a new workload or pod who has submitted it, and keeps edits from changing that. It works in place."""

from collections.abc import Collection

from abreast.api import names
from abreast.api.objects import Raw, controller_of
from abreast.workloads.fields import ensure, object_at
from abreast.workloads.registry import Registry

_KUBERNETES = ("system:serviceaccount:kube-system:", "system:kube-controller-manager")
_RUN_BY_HAND = "cronjob.kubernetes.io/instantiate"  # by kubectl create job --from


def record_user(kinds: Registry, raw: Raw, old: Raw | None, user_info: Raw, trusted: Collection[str]) -> list[str]:
    """Returns the warnings. `user_info` is of the request, and those who are `trusted` may state another user."""
    kind, stated, owner = kinds.find(raw["apiVersion"], raw["kind"]), _stated(raw), controller_of(raw)
    requester, is_master = user_info["username"], "system:masters" in (user_info.get("groups") or ())
    # Some clusters run Kubernetes' own controllers in the group system:masters.
    is_kubernetes = requester.startswith(_KUBERNETES) or bool(owner and is_master)
    # What a workload's controller creates gets no user, since that workload has one.
    is_part = is_kubernetes or bool(owner and requester.startswith("system:") and kinds.find(*owner[:2]))
    if old and (user := _stated(old)):
        why = "it was set when this was created"
    elif stated and (requester in trusted or (is_kubernetes and kind)):  # as a CronJob hands its user to each Job
        user, why = stated, ""
    else:
        user, why = None if is_part else requester, f"{requester} is not among the trustedSubmitters"
    for each in (raw, *(kind.inheriting_user(raw) if kind else ())):
        if user:
            ensure(each, "metadata.annotations")[names.USER_ANNOTATION] = user
        else:
            object_at(each, "metadata.annotations").pop(names.USER_ANNOTATION, None)
    is_copy = _RUN_BY_HAND in object_at(raw, "metadata.annotations")
    is_overruled = user and stated and stated != user and not is_copy
    return [f"the annotation {names.USER_ANNOTATION} is {user}, and not {stated}: {why}"] if is_overruled else []


def names_a_user(raw: Raw | None) -> bool:
    return bool(raw and _stated(raw))


def _stated(raw: Raw) -> str | None:
    return object_at(raw, "metadata.annotations").get(names.USER_ANNOTATION)
