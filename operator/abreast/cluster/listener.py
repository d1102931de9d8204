"""The callbacks through which the cache tells the control loops what to reconcile."""

from collections.abc import Sequence

from abreast.api.objects import Key, Record
from abreast.api.pod import Pod


class Listener:
    """Ignores every notification, as a standby replica should. The leader installs a subclass."""

    def gang_changed(self, key: Key) -> None:
        """Something that the gang's status depends on has changed."""

    def room_changed(self) -> None:
        """Something that the planner reads has changed, such as free capacity."""

    def plan_again(self) -> None:
        """A new plan is needed, even if the snapshot has not changed."""

    def offer_changed(self, node: str) -> None:
        """The node's offer of reclaimed resources must be reconciled."""

    def helper_changed(self, pod: Pod) -> None:
        """One of the operator's own pods has changed."""

    def mistakes_found(self, kind: str, record: Record, messages: Sequence[str]) -> None:
        """The object has Abreast labels or annotations that are ignored."""
