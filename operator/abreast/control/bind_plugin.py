"""The contract between direct binding and its plugins.

Each phase is done for all of a gang's members before the next begins. A plugin overrides the hooks that it needs.
An exception fails the gang's binding: every member that is not bound is unreserved, and the gang backs off.
"""

from typing import NamedTuple

from abreast.api.pod import Member
from abreast.kube.client import Client
from abreast.placement.demand import VolumeChoice


class Binding(NamedTuple):
    pod: Member
    node: str
    volumes: tuple[VolumeChoice, ...] = ()  # its claims that have no volume yet


class BindPlugin:
    def __init__(self, client: Client) -> None:
        """The client refuses to write once the Lease may have passed."""
        self.client = client

    async def reserve(self, binding: Binding) -> None:
        """A new leader calls it again for a member that the old one had reserved."""

    async def unreserve(self, binding: Binding) -> None:
        """In the reverse order of the plugins. It may come for a member whose `reserve` failed or was not reached."""

    async def bind_volumes(self, binding: Binding) -> None:
        """Starts what the claims need. No member is bound until all the gang's claims are."""

    async def pre_bind(self, binding: Binding) -> None: ...

    async def bind(self, binding: Binding) -> bool:
        """Whether it has bound the pod. If not, the next plugin is asked."""
        return False

    async def post_bind(self, binding: Binding) -> None:
        """An exception here is only logged."""
