"""The terms on which a member was released. They are written on the pod, so no later edit or deletion changes them."""

import json
from functools import lru_cache
from typing import NamedTuple

from abreast.api.podgroup import PodGroupSpec
from abreast.api.quantity import Amounts, amounts


class Grant(NamedTuple):
    gang: str
    queue: str
    preemptible: bool
    revocable: bool
    requests: Amounts

    @staticmethod
    def of(gang: str, spec: PodGroupSpec, requests: Amounts) -> "Grant":
        return Grant(gang, spec.queue, spec.preemptible, spec.revocable, requests)

    def imposed_on(self, spec: PodGroupSpec) -> PodGroupSpec:
        """The same object if it agrees."""
        if (self.queue, self.preemptible, self.revocable) == (spec.queue, spec.preemptible, spec.revocable):
            return spec
        return spec.model_copy(
            update={"queue": self.queue, "preemptible": self.preemptible, "revocable": self.revocable}
        )


@lru_cache(maxsize=4096)
def spell_grant(grant: Grant) -> str:
    return json.dumps(grant._asdict() | {"requests": dict(grant.requests)}, separators=(",", ":"))


@lru_cache(maxsize=4096)
def parse_grant(text: str) -> Grant | None:
    """`None` for a text that is not ours. Its pod must still be counted on its node."""
    try:
        raw = json.loads(text)
        requests = amounts({name: int(amount) for name, amount in raw["requests"].items()})
        return Grant(str(raw["gang"]), str(raw["queue"]), bool(raw["preemptible"]), bool(raw["revocable"]), requests)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return None
