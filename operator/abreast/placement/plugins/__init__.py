"""Lists the built-in filter and score plugins, and their default weights."""

from abreast.placement.plugin import Plugin
from abreast.placement.plugins.accelerators import KeepAccelerators
from abreast.placement.plugins.allocation import (
    BalancedAllocation,
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio,
)
from abreast.placement.plugins.attach_limits import VolumeLimits
from abreast.placement.plugins.conflicts import HostPorts, VolumeRestrictions
from abreast.placement.plugins.dynamic_resources import DynamicResources
from abreast.placement.plugins.node_rules import NodeAffinity, TaintToleration
from abreast.placement.plugins.node_state import ImageLocality, MemoryPressure, Repeat
from abreast.placement.plugins.numa import NumaZones
from abreast.placement.plugins.pod_affinity import PodAffinity
from abreast.placement.plugins.resources import NodeResources
from abreast.placement.plugins.spread import TopologySpread
from abreast.placement.plugins.volumes import VolumeBinding

_HARD: list[type[Plugin]] = [
    NodeAffinity,
    TaintToleration,
    NodeResources,
    HostPorts,
    PodAffinity,
    TopologySpread,
    VolumeBinding,
    VolumeRestrictions,
    VolumeLimits,
    NumaZones,
    DynamicResources,
]
# These filter or score only in the profiles that list them.
_OPTIONAL: list[type[Plugin]] = [
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio,
    BalancedAllocation,
    KeepAccelerators,
    ImageLocality,
    MemoryPressure,
    Repeat,
]

BUILT_IN = {plugin.__name__: plugin for plugin in _HARD + _OPTIONAL}

# No profile can turn these off: a member is pinned to its node, so it is stranded if kube-scheduler rejects that node.
HARD_CONSTRAINTS = [plugin.__name__ for plugin in _HARD]

# Each preference in the pod's own spec weighs at least as much as all of Abreast's own scores together.
DEFAULT_WEIGHTS = {
    "TaintToleration": 15,
    "NodeAffinity": 10,
    "PodAffinity": 10,
    "TopologySpread": 10,
    "KeepAccelerators": 5,
    "MostAllocated": 3,
    "NumaZones": 1,
    "ImageLocality": 1,
}
