"""Reads the annotations in which a workload or a pod states fields of its PodGroup's spec."""

import re
from collections.abc import Mapping
from functools import lru_cache

import orjson
import yaml

from abreast.api import names
from abreast.api.model import check_strictly
from abreast.api.objects import Raw, is_name
from abreast.api.podgroup import MAX_MEMBERS, PodGroupSpec
from abreast.api.yaml_text import load_yaml

_MAX_LENGTH = 16_384
_MAX_DEPTH = 10
_ODD_NUMBER = re.compile(r"0[0-9]+|[0-9]+(:[0-9]+)+")


def parse_size(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\s*[0-9]{1,9}\s*", text) and 1 <= int(text) <= MAX_MEMBERS else None


def declaration_error(group: str | None, minimum: str | None) -> str | None:
    """Returns what is wrong with a pod's group label or min-member annotation, or `None` if both are valid."""
    if group is not None and not is_name(group):
        return (
            f"the label {names.GROUP_LABEL} must be the name of a PodGroup "
            f"(lower-case letters, digits, '-' and '.'), not {group!r}"
        )
    if minimum is not None and parse_size(minimum) is None:
        return (
            f"the annotation {names.MIN_MEMBER_ANNOTATION} must be a whole number "
            f"from 1 to {MAX_MEMBERS}, not {minimum[:40]!r}"
        )
    return None


def stated_spec(annotations: Mapping[str, str]) -> Raw:
    """Returns the fields that the annotations state. Raises ValueError, with the field's name, if one is wrong."""
    minimum = annotations.get(names.MIN_MEMBER_ANNOTATION)
    fields, error = read_spec(annotations.get(names.SPEC_ANNOTATION, ""))
    if error := error or declaration_error(None, minimum):
        raise ValueError(error)
    size = parse_size(minimum or "")
    return ({"minMember": size} if size else {}) | dict(orjson.loads(fields or "{}"))


@lru_cache(maxsize=1024)
def read_spec(text: str) -> tuple[str, str | None]:
    """Returns the spec annotation's fields as JSON, or "" if it has none, and what is wrong with it, if anything."""
    try:
        fields = _checked(text) if text else None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        return "", f"the annotation {names.SPEC_ANNOTATION} is wrong at line {line}: {error.problem}"
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        return "", f"the annotation {names.SPEC_ANNOTATION} is wrong: {error}"
    return orjson.dumps(fields, option=orjson.OPT_SORT_KEYS).decode() if fields else "", None


def _checked(text: str) -> Raw:
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"it is longer than {_MAX_LENGTH} characters")
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        if isinstance(event, yaml.AliasEvent):  # aliases can make a short text stand for gigabytes
            raise ValueError("it has a YAML alias; write the value out")
        # YAML reads 0600 as octal, and 1:30 as 90.
        if isinstance(event, yaml.ScalarEvent) and not event.style and _ODD_NUMBER.fullmatch(event.value):
            raise ValueError(f"{event.value} is ambiguous; write a plain number, such as of seconds")
    documents = [each for each in load_yaml(text) if each is not None] or [{}]
    if len(documents) > 1 or not isinstance(documents[0], dict):
        raise ValueError("it must be fields of a PodGroup's spec, such as `maxRuntimeSeconds: 3600`")
    fields = {name: value for name, value in documents[0].items() if value is not None}
    check_strictly(PodGroupSpec, {"minMember": 1} | fields)
    if fields.get("maxMember", MAX_MEMBERS) < fields.get("minMember", 1):
        raise ValueError("maxMember must be at least minMember")
    return fields
