"""What a gang inherits from its queue and that queue's ancestors: defaults for its spec, and limits on time."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson

from abreast.api.podgroup import PodGroupSpec
from abreast.api.queue import QueueSpec
from abreast.api.stated_spec import read_spec


class QueueRules(NamedTuple):
    defaults: Mapping[str, object] = {}  # by the name of a field of `PodGroupSpec`
    max_runtime: int = 0
    max_runtime_of: str = ""  # the queue that sets it
    max_grace: int | None = None

    @staticmethod
    def of(lineage: Sequence[tuple[str, QueueSpec]]) -> "QueueRules":
        """`lineage` has the nearest queue first. The nearest default wins, and the lowest limit."""
        stated = (field for _, spec in reversed(lineage) for field in spec.gang_defaults or ())
        limits = ((spec.max_runtime_seconds, name) for name, spec in lineage if spec.max_runtime_seconds)
        return QueueRules(
            {name: value for name, value in stated if value is not None},
            *min(limits, default=(0, "")),
            min(filter(None, (spec.max_grace_seconds for _, spec in lineage)), default=None),
        )

    def complete(self, spec: PodGroupSpec, annotation: str = "", deadline: int = 0) -> PodGroupSpec:
        """Returns the spec with the defaults filled in, or the same object if that changes nothing.

        The API server has filled in its own defaults, so a field with such a value counts as left out, unless the
        annotation abreast.dev/spec states it. `deadline` is the workload's own time limit, which needs no default.
        """
        if not (self.defaults or self.max_runtime):
            return spec
        fields, stated = PodGroupSpec.model_fields, orjson.loads(read_spec(annotation)[0] or "{}")
        filled = {
            name: value
            for name, value in self.defaults.items()
            if getattr(spec, name) == fields[name].default
            and fields[name].alias not in stated
            and not (deadline and name == "max_runtime_seconds")
        }
        full = spec.model_copy(update=filled)
        if self.max_runtime and not spec.max_runtime_seconds:
            full.max_runtime_seconds = min(full.max_runtime_seconds or self.max_runtime, self.max_runtime)
        if full.max_member:
            full.max_member = max(full.max_member, full.min_member)
        return spec if full == spec else full
