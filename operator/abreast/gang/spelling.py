"""Finds labels and annotations that look like Abreast's but would be ignored, being misspelt or misplaced."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

from abreast.api import names
from abreast.api.grouping import is_ours
from abreast.api.objects import Raw
from abreast.api.podgroup import PodGroupSpec
from abreast.workloads.registry import KINDS

_LOOKS_OURS = re.compile(r"(?:[a-z0-9-]+\.)*abr[ea]{1,2}s?t(?:\.[a-z]+)?/", re.IGNORECASE).match
# The keys that users may set, by kind of object and by label or annotation.
_PUBLIC = {
    ("Pod", "label"): (names.GROUP_LABEL, names.QUEUE_LABEL, names.ROLE_LABEL, names.QOS_LABEL),
    ("Pod", "annotation"): (names.MIN_MEMBER_ANNOTATION, names.NUMA_ANNOTATION),
    ("Namespace", "label"): (names.QUEUE_LABEL,),
    ("Node", "label"): (names.REVOCABLE_LABEL,),
}
_OUR_OWN = {
    *(names.HELPER_LABEL, names.REQUEST_LABEL, names.ADAPTED_LABEL, names.IMPLICIT_LABEL),
    *(names.RESERVED_NODE_ANNOTATION, names.GRANT_ANNOTATION, names.TOUCHED_ANNOTATION, names.SUSPENDED_BY_ANNOTATION),
    *(names.HOLDS_FOR_ANNOTATION, names.HOLDS_ANNOTATION, names.HELD_ANNOTATION, "abreast.dev/config-checksum"),
}
_FIELDS = {name.replace("_", ""): field.alias for name, field in PodGroupSpec.model_fields.items()}


def key_mistakes(kind: str, raw: Raw) -> list[str]:
    """Returns a warning for each ignored key on the object, and on its pod templates if it has any."""
    spec, keys = raw.get("spec") or {}, _keys(raw)
    # Don't warn of a label that only repeats the PodGroup's name or queue, or of keys that Abreast wrote.
    if kind == "PodGroup" and keys:
        labels = raw["metadata"].get("labels") or {}
        truth = {names.GROUP_LABEL: raw["metadata"]["name"], names.QUEUE_LABEL: spec.get("queue")}
        keys = [] if names.IMPLICIT_LABEL in labels else [k for k in keys if truth.get(k[1], ()) != labels.get(k[1])]
    templates = (template for each in KINDS if each.name == kind and spec for template in each.pod_templates(raw))
    in_template = list(dict.fromkeys(key for template in templates for key in _keys(template)))
    found = [_mistake(kind, *each) for each in keys if each not in in_template]
    if kind == "Pod" and keys and (key := _without_gang(raw, keys)):
        found.append(f"Abreast ignores {key} on a pod that is in no gang; add the label {names.QUEUE_LABEL}")
    return list(filter(None, found + [_mistake("Pod", *each) for each in in_template]))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns a message suffix that suggests the closest known word, or "" if none is close."""
    return "".join(f"; did you mean {each}?" for each in get_close_matches(word.lower(), list(known), n=1, cutoff=0.7))


def _without_gang(pod: Raw, keys: list[tuple[str, str]]) -> str | None:
    """For a pod that is in no gang, names a key on it that only has an effect on gang members."""
    spec, labels = pod["spec"], pod["metadata"].get("labels") or {}
    gated = {"name": names.GATE} in (spec.get("schedulingGates") or ())
    if gated or is_ours(labels, spec) or ("annotation", names.GRANT_ANNOTATION) in keys:
        return None
    for_members = (("annotation", names.MIN_MEMBER_ANNOTATION), ("label", names.ROLE_LABEL))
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
        return f"{ignored}; set spec.{field} in the PodGroup"
    if places:
        where, right_part = next((place for place in places if place[0] == kind), places[0])
        whose = "the pods, in their template" if where == "Pod" else f"a {where}"
        return f"{ignored} here; it belongs among the {right_part}s of {whose}"
    public = {each.partition("/")[2]: each for known in _PUBLIC.values() for each in known}
    return ignored + "".join(f"; did you mean {public[each]}?" for each in get_close_matches(word, public, 1, 0.5))
