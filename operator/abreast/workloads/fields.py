"""Reads and writes a workload's fields, by the paths and JMESPath expressions of its kind's description."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import jmespath

from abreast.api.objects import Raw
from abreast.api.workload_kind import FUNCTIONS

_OPTIONS = jmespath.Options(custom_functions=FUNCTIONS)
_compiled = cache(jmespath.compile)


def evaluate(expression: str | None, data: Raw, default: Any = None) -> Any:
    """Returns the expression's value, or `default` if that is null or there is no expression."""
    value = _compiled(expression).search(data, _OPTIONS) if expression else None
    return default if value is None else value


def field_at(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def object_at(value: Any, path: str) -> Raw:
    """Returns the object at the path, or an empty one if something else is there."""
    found = field_at(value, path)
    return found if isinstance(found, dict) else {}


def entries_at(value: Any, path: str, key: str | None = None) -> Iterator[tuple[str | None, Raw]]:
    """Yields the objects at a path in which `*` stands for every entry, each with its key if it is in a map."""
    name, _, rest = path.partition(".")
    if not name:
        yield from [(key, value)] if isinstance(value, dict) else ()
    elif name != "*":
        yield from entries_at(field_at(value, name), rest, key)
    elif isinstance(value, dict):
        yield from (found for each in sorted(value) for found in entries_at(value[each], rest, each))
    elif isinstance(value, list):
        yield from (found for each in value for found in entries_at(each, rest))


def ensure(raw: Raw, path: str) -> Raw:
    """Returns the object at the path, adding it and its parents to `raw` if they are missing."""
    for name in filter(None, path.split(".")):
        if not isinstance(raw.get(name), dict):
            raw[name] = {}
        raw = raw[name]
    return raw


def set_field(raw: Raw, path: str, value: object) -> None:
    parent, _, name = path.rpartition(".")
    ensure(raw, parent)[name] = value


def nested(path: str, value: object) -> Raw:
    """Returns a merge patch that sets one field."""
    patch: Raw = {}
    set_field(patch, path, value)
    return patch


def managers_of(raw: Raw, *path: str) -> list[Raw]:
    """Returns the entries of the object's managedFields that own the field."""
    found = []
    for entry in raw["metadata"].get("managedFields") or ():
        fields = entry.get("fieldsV1")
        for name in path:
            fields = (fields or {}).get(f"f:{name}")
        if fields is not None:
            found.append(entry)
    return found
