"""What a pod's labels and annotations declare, and the PodGroup that they stand for."""

import re
from collections.abc import Sequence

from abreast.api import names
from abreast.api.objects import Key, Raw
from abreast.api.pod import Member, OwnerRef
from abreast.api.podgroup import MAX_MEMBERS, PodGroup
from abreast.gang.patches import annotate

_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_MAX_OWNERS = 32  # more are added as these go


def declaration_error(group: str, minimum: str | None) -> str | None:
    if not _OBJECT_NAME.fullmatch(group):
        return (
            f"the label {names.GROUP_LABEL} must be the name of a PodGroup "
            f"(lower-case letters, digits, '-' and '.'), not {group!r}"
        )
    if minimum is not None and _size(minimum) is None:
        return (
            f"the annotation {names.MIN_MEMBER_ANNOTATION} must be a whole number "
            f"from 1 to {MAX_MEMBERS}, not {minimum[:40]!r}"
        )
    return None


def implicit_group(key: Key, members: Sequence[Member]) -> Raw | None:
    """The PodGroup to create for these pods, if they state a size."""
    size = _declared_size(members)
    if size is None or declaration_error(key.name, None):
        return None
    queue = min(filter(None, (pod.labels.get(names.QUEUE_LABEL) for pod in members)), default=None)
    return {
        "apiVersion": names.API_VERSION,
        "kind": "PodGroup",
        "metadata": {
            "namespace": key.namespace,
            "name": key.name,
            "labels": {names.IMPLICIT_LABEL: "true"},
            "annotations": {names.MIN_MEMBER_ANNOTATION: str(size)},
            "ownerReferences": _references(_owners(members)[:_MAX_OWNERS]),
        },
        "spec": {"minMember": size} | ({"queue": queue} if queue else {}),
    }


def implicit_update(group: PodGroup, members: Sequence[Member]) -> list[Raw]:
    """A JSON patch that keeps a group that we made in step with its pods. A user's own edits stay."""
    if group.made_for_minimum is None or group.terminating:
        return []
    patch: list[Raw] = []
    size = _declared_size(members)
    if size is not None and str(size) != group.made_for_minimum:
        patch.append(annotate(names.MIN_MEMBER_ANNOTATION, str(size)))
        patch.append({"op": "add", "path": "/spec/minMember", "value": size})
    if group.owner_uids:  # none means that the user has orphaned it, to keep it
        new = [owner for owner in _owners(members) if owner.uid not in group.owner_uids]
        for reference in _references(new[: max(_MAX_OWNERS - len(group.owner_uids), 0)]):
            patch.append({"op": "add", "path": "/metadata/ownerReferences/-", "value": reference})
    return patch


def _declared_size(members: Sequence[Member]) -> int | None:
    """If members disagree the largest size wins, so that none starts with fewer peers than it asked for."""
    return max(filter(None, (_size(pod.declared_minimum or "") for pod in members)), default=None)


def _size(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\s*[0-9]{1,9}\s*", text) and 1 <= int(text) <= MAX_MEMBERS else None


def _owners(members: Sequence[Member]) -> list[OwnerRef]:
    return list(dict.fromkeys(pod.owner or OwnerRef("v1", "Pod", pod.name, pod.uid) for pod in members))


def _references(owners: Sequence[OwnerRef]) -> list[Raw]:
    return [{"apiVersion": ref.api_version, "kind": ref.kind, "name": ref.name, "uid": ref.uid} for ref in owners]
