"""Every weight in a host graph, and the class of a path. docs/model.md gives the reasons."""

from carto.graph.legs import Leg
from carto.graph.model import PathClass

# Heights above a CPU. A link weighs the difference, so every CPU is 10 from its memory.
CORE_HEIGHT = 1
CACHE_HEIGHT_PER_LEVEL = 2
SOCKET_HEIGHT = 9
MEMORY_HEIGHT = 10

NVSWITCH = 1  # a GPU to the switch fabric
GPU_PEER = 2  # a GPU straight to another
PORT = 3  # a port to its PCI function
BRIDGE = 10  # a PCI function to the bridge above it

# These four are multiplied by `scale`.
ROOT = 100  # a root port to its root, and a root to its NUMA node
FIRMWARE = 10  # for each unit of firmware distance: so that a switch weighs less than a socket
NUMA = 3000  # added to that: so large that no detour beats the direct entry
UNKNOWN = 6000  # to each node from something of unknown locality: never a shortcut

DEFAULT_FIRMWARE_DISTANCE = 20  # what the kernel assumes without a table
DEFAULT_INITIATOR_DISTANCE = 15

_WITHIN_ONE_SWITCH = 4 * BRIDGE + 2 * PORT

# A path has the class of its farthest-reaching link: the last of these that it crosses.
_CLASS_OF_KIND: dict[str, PathClass] = {
    "self": "SELF",
    "core": "CORE",
    "cache": "CACHE",
    "nvlink": "NVL",
    "xgmi": "NVL",
    "port": "PIX",
    "pcie": "PIX",
    "root": "PHB",
    "local": "NODE",
    "numa": "SYS",
    "unknown": "UNKNOWN",
}
_CLASSES = list(_CLASS_OF_KIND.values())
LINK_RANKS = {kind: rank for rank, kind in enumerate(_CLASS_OF_KIND)}


def classify(leg: Leg) -> PathClass:
    weight, _, rank = leg
    found = _CLASSES[rank]
    return "PXB" if found == "PIX" and weight > _WITHIN_ONE_SWITCH else found


def scale(deepest_device: int) -> int:
    """1 on any ordinary machine; more where a PCI tree is so deep that classes would overlap."""
    return 1 + deepest_device // ROOT
