"""How the cache says what needs another look."""

from collections.abc import Sequence

from abreast.api.objects import Key, Record
from abreast.api.pod import Pod


class Listener:
    """A standby has this one, which does nothing."""

    def gang_changed(self, key: Key) -> None: ...

    def room_changed(self) -> None: ...

    def plan_again(self) -> None: ...

    def offer_changed(self, node: str) -> None: ...

    def helper_changed(self, pod: Pod) -> None: ...

    def mistakes_found(self, kind: str, record: Record, messages: Sequence[str]) -> None: ...
