"""The adapter for the gang plugin of pfnet/scheduler-plugins, whose gangs are declared by annotations alone."""

from collections.abc import Mapping

from abreast.adapters.adapter import Adapter, Joining, in_group
from abreast.api.podgroup import MAX_MEMBERS
from abreast.gang.admission import PodRefusedError

_TIMEOUT_SECONDS = 30
_MAX_TIMEOUT_SECONDS = 100


class Pfnet(Adapter):
    def join(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Joining | None:
        prefix = self.settings.pfnet_prefix
        joining, size = in_group(annotations.get(f"{prefix}-name")), _number(annotations.get(f"{prefix}-size"))
        if joining is None or size <= 1:
            return None
        if size > MAX_MEMBERS:
            raise PodRefusedError(f"the annotation {prefix}-size must be at most {MAX_MEMBERS}")
        asked = _number(annotations.get(f"{prefix}-schedule-timeout-seconds")) or _TIMEOUT_SECONDS
        spec = {
            "maxMember": size,
            "scheduleTimeoutSeconds": min(asked, _MAX_TIMEOUT_SECONDS),
            "timeoutPolicy": "Retry",
            "memberLossPolicy": "Restart",
        }
        return joining._replace(size=size, spec=spec)


def _number(text: str | None) -> int:
    return int(text) if text and text.isascii() and text.isdecimal() and len(text) < 19 else 0
