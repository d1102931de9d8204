"""Describes a kind of object that the API server serves, and builds its URL paths."""

import re
from typing import NamedTuple
from urllib.parse import quote

from abreast.api.objects import OwnerRef

_IS_PLAIN = re.compile(r"[-a-z0-9.]+").fullmatch


class Resource(NamedTuple):
    api_version: str
    plural: str
    kind: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def is_kind_of(self, owner: OwnerRef) -> bool:
        return (owner.api_version, owner.kind) == (self.api_version, self.kind)

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        scope = ("namespaces", namespace) if namespace else ()
        parts = (
            part if _IS_PLAIN(part) else quote(part, safe="")
            for part in (*scope, self.plural, name, subresource)
            if part
        )
        return "/".join(("/apis" if self.group else "/api", self.api_version, *parts))
