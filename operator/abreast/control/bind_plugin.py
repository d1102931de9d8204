"""The plugin interface for direct binding, in which Abreast binds pods itself instead of kube-scheduler.

Each phase runs for all of a gang's members before the next begins. A plugin overrides the hooks that it needs. An
exception fails the gang's binding: every member that is not bound is unreserved, and the gang backs off.
"""

from typing import NamedTuple

from abreast.api.pod import Member
from abreast.kube.client import Client
from abreast.placement.demand import VolumeChoice


class Binding(NamedTuple):
    """A member, and the node that it is to be bound to."""

    pod: Member
    node: str
    volumes: tuple[VolumeChoice, ...] = ()  # the member's claims that have no volume yet


class BindPlugin:
    def __init__(self, client: Client) -> None:
        """`client` refuses to write once this process may have lost the leader Lease."""
        self.client = client

    async def reserve(self, binding: Binding) -> None:
        """Sets aside whatever the member needs. Must be idempotent, since a new leader calls it again."""

    async def unreserve(self, binding: Binding) -> None:
        """Undoes `reserve`, in reverse plugin order. Also called if the member's `reserve` failed or never ran."""

    async def bind_volumes(self, binding: Binding) -> None:
        """Starts binding or provisioning the member's volumes. No member is bound until all the gang's claims are."""

    async def pre_bind(self, binding: Binding) -> None:
        """Runs just before the member is bound."""

    async def bind(self, binding: Binding) -> bool:
        """Returns whether this plugin has bound the pod. If not, the next plugin is asked."""
        return False

    async def post_bind(self, binding: Binding) -> None:
        """Runs after the member is bound. An exception here is only logged."""
