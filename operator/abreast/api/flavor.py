"""Defines the Flavor custom resource: a kind of node, such as those with one model of GPU."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import Field

from abreast.api.model import Condition, Model, Quantity
from abreast.api.objects import Raw, Record, identity, owner_uids
from abreast.api.podgroup import ExpectedToleration

NO_FLAVOR = ""  # stands for the nodes that no Flavor selects


class FlavorToleration(ExpectedToleration):
    toleration_seconds: int | None = None
    """How long a member stays once the node has a NoExecute taint. Absent: for ever."""


class FlavorSpec(Model):
    node_selector: dict[str, str] = {}
    """The labels of its nodes. A node that two flavors select belongs to the first by name."""
    tolerations: list[FlavorToleration] = Field([], max_length=32)
    """Given to the members that are placed there."""


class FlavorStatus(Model):
    nodes: int = 0
    """How many nodes belong to it."""
    capacity: dict[str, Quantity] = {}
    """What they can give to pods, less what is idle on those that are cordoned or not ready."""
    allocated: dict[str, Quantity] = {}
    """What gangs use or have reserved there."""
    conditions: list[Condition] = []
    """Valid: it selects nodes, and none that another flavor selects."""


class FlavorResource(Model):
    """A Flavor is a kind of node, such as those with one model of GPU. Queues share out each flavor by itself."""

    spec: FlavorSpec = FlavorSpec()
    """Its nodes."""
    status: FlavorStatus = FlavorStatus()
    """What it has. Only the operator writes it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Flavor(Record):
    generation: int
    owner_uids: frozenset[str]
    spec: FlavorSpec
    status: FlavorStatus


def parse_flavor(raw: Raw) -> Flavor:
    body, generation = FlavorResource.model_validate(raw), raw["metadata"]["generation"]
    return Flavor(
        **identity(raw), generation=generation, owner_uids=owner_uids(raw), spec=body.spec, status=body.status
    )


def flavor_of(labels: Mapping[str, str], flavors: Mapping[str, FlavorSpec]) -> str:
    """Returns the flavor of a node with these labels."""
    selecting = (name for name, spec in flavors.items() if spec.node_selector.items() <= labels.items())
    return min(selecting, default=NO_FLAVOR)
