"""Reads who has submitted something, and keeps one tenant's names out of what another can read."""

import sys
from collections.abc import Mapping

from abreast.api import names
from abreast.api.objects import Key
from abreast.api.text import one_line

OTHER_TENANT = "another tenant's work"
_LONGEST_USER = 253


def user_in(annotations: Mapping[str, str]) -> str:
    """Returns "" if they name none."""
    return sys.intern(one_line(text[:_LONGEST_USER])) if (text := annotations.get(names.USER_ANNOTATION)) else ""


def shown_to(namespace: str, key: Key, noun: str = "") -> str:
    """Names an object for readers in `namespace`, as "the NOUN KEY" if a noun is given. "" may read all names."""
    if namespace not in ("", key.namespace):
        return OTHER_TENANT
    return f"the {noun} {key}" if noun else str(key)
