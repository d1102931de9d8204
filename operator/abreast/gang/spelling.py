"""Finds labels and annotations that look like Abreast's but would be ignored, being misspelt or misplaced."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache

from abreast.api import names
from abreast.api.grouping import is_ours
from abreast.api.objects import Raw
from abreast.api.podgroup import PodGroupSpec
from abreast.workloads.fields import object_at
from abreast.workloads.kind import has_own_label

_LOOKS_OURS = re.compile(r"(?!sandbox\.)(?:[a-z0-9-]+\.)*abr[ea]{1,2}s?t(?:\.[a-z]+)?/", re.IGNORECASE).match
# The keys that users may set, by kind of object and by label or annotation.
_PUBLIC = {
    ("Pod", "label"): (names.GROUP_LABEL, names.QUEUE_LABEL, names.ROLE_LABEL, names.QOS_LABEL),
    ("Pod", "annotation"): (names.MIN_MEMBER_ANNOTATION, names.SPEC_ANNOTATION, names.NUMA_ANNOTATION),
    ("Namespace", "label"): (names.QUEUE_LABEL,),
    ("Node", "label"): (names.REVOCABLE_LABEL, names.QUARANTINED_LABEL),
}
_STATED = (("annotation", names.SPEC_ANNOTATION), ("annotation", names.MIN_MEMBER_ANNOTATION))
_ON_WORKLOADS = (("label", names.QUEUE_LABEL), *_STATED)
_OUR_OWN = {
    *(names.WORKLOAD_LABEL, names.CREATED_SUSPENDED_ANNOTATION, names.USER_ANNOTATION, names.HEALTH_ANNOTATION),
    *(names.HELPER_LABEL, names.REQUEST_LABEL, names.ADAPTED_LABEL, names.IMPLICIT_LABEL),
    *(names.RESERVED_NODE_ANNOTATION, names.GRANT_ANNOTATION, names.TOUCHED_ANNOTATION, names.SUSPENDED_BY_ANNOTATION),
    *(names.HOLDS_FOR_ANNOTATION, names.HOLDS_ANNOTATION, names.HELD_ANNOTATION, "abreast.dev/config-checksum"),
}
_FIELDS = {name.replace("_", ""): field.alias for name, field in PodGroupSpec.model_fields.items()}


def key_mistakes(kind: str, raw: Raw, templates: Sequence[Raw] | None = None) -> list[str]:
    """Returns a warning for each ignored key on the object. `templates` are its pod templates, if it is a workload."""
    spec, keys = raw.get("spec") or {}, _keys(raw)
    # Don't warn of a label that only repeats the PodGroup's name or queue, or of keys that Abreast wrote.
    if kind == "PodGroup" and keys:
        labels = raw["metadata"].get("labels") or {}
        truth = {names.GROUP_LABEL: raw["metadata"]["name"], names.QUEUE_LABEL: spec.get("queue")}
        keys = [] if names.IMPLICIT_LABEL in labels else [k for k in keys if truth.get(k[1], ()) != labels.get(k[1])]
    in_template = list(dict.fromkeys(key for template in templates or () for key in _keys(template)))
    found: list[str | None] = []
    if templates is not None:
        found, keys = [_on_workload(kind, raw, templates)], [key for key in keys if key not in _ON_WORKLOADS]
    found += [_mistake(kind, *each) for each in keys if each not in in_template]
    if kind == "Pod" and keys and (key := _without_gang(raw, keys)):
        found.append(f"Abreast ignores {key} on a pod that is in no gang; add the label {names.QUEUE_LABEL}")
    return list(filter(None, found + [_mistake("Pod", *each) for each in in_template]))


def _on_workload(kind: str, raw: Raw, templates: Sequence[Raw]) -> str | None:
    """Finds a key that belongs on a workload, and still has no effect on this one."""
    queue = object_at(raw, "metadata.labels").get(names.QUEUE_LABEL)
    labels = [object_at(each, "metadata.labels") for each in templates]
    own = [each for each in labels if has_own_label(each)]
    if queue is not None and 0 < len(own) < len(labels):
        return (
            f"only some pod templates of the {kind} have Abreast's labels, so the others' pods start outside its "
            f"gang; keep the label {names.QUEUE_LABEL} on the {kind} alone"
        )
    if queue and own and all(each.get(names.QUEUE_LABEL) != queue for each in own):
        return f"Abreast ignores the label {names.QUEUE_LABEL} on the {kind}, since its pod template has its own"
    is_ours = queue is not None or own or any(names.WORKLOAD_LABEL in each for each in labels)
    stated = next((key for _, key in _STATED if key in object_at(raw, "metadata.annotations")), None)
    if stated and not is_ours:
        return f"Abreast ignores the annotation {stated} on a {kind} in no queue; add the label {names.QUEUE_LABEL}"
    return None


def _without_gang(pod: Raw, keys: list[tuple[str, str]]) -> str | None:
    """For a pod that is in no gang, names a key on it that only has an effect on gang members."""
    spec, labels = pod["spec"], pod["metadata"].get("labels") or {}
    gated = {"name": names.GATE} in (spec.get("schedulingGates") or ())
    if gated or is_ours(labels, spec) or ("annotation", names.GRANT_ANNOTATION) in keys:
        return None
    for_members = (*_STATED, ("label", names.ROLE_LABEL))
    return next((f"the {part} {key}" for part, key in for_members if (part, key) in keys), None)


def _keys(raw: Raw) -> list[tuple[str, str]]:
    meta = raw.get("metadata") or {}
    return [(part, key) for part in ("label", "annotation") for key in meta.get(f"{part}s") or () if _LOOKS_OURS(key)]


@lru_cache(maxsize=1024)
def _mistake(kind: str, part: str, key: str) -> str | None:
    if key in _OUR_OWN or key in _PUBLIC.get((kind, part), ()):
        return None
    ignored, word = f"Abreast ignores the {part} {key}", key.partition("/")[2].lower()
    field = _FIELDS.get(re.sub("[-_.]", "", word))
    places = [place for place, known in _PUBLIC.items() if key in known]
    if kind == "Node" and word and names.REVOCABLE_LABEL.partition("/")[2].startswith(word) and not places:
        return f"{ignored}; did you mean {names.REVOCABLE_LABEL}?"
    if field and (kind == "PodGroup" or (not places and key.startswith(f"{names.API_GROUP}/"))):
        also = "" if kind == "PodGroup" else f", or {field} in the annotation {names.SPEC_ANNOTATION}"
        return f"{ignored}; set spec.{field} in the PodGroup{also}"
    if key == names.QUEUE_LABEL and part == "annotation" and kind not in ("Pod", "Node", "PodGroup", "Queue"):
        return f"{ignored}; make it a label"
    if places:
        where, right_part = next((place for place in places if place[0] == kind), places[0])
        whose = "the pods, in their template" if where == "Pod" else f"a {where}"
        return f"{ignored} here; it belongs among the {right_part}s of {whose}"
    public = {each.partition("/")[2]: each for known in _PUBLIC.values() for each in known}
    return ignored + "".join(f"; did you mean {public[each]}?" for each in get_close_matches(word, public, 1, 0.5))
