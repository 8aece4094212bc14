"""Every weight in a host graph, and the class of a path. They keep the rules of docs/model.md."""

from carto.graph.model import PathClass
from carto.graph.paths.cost import PathCost

# Heights above a CPU. A link weighs the difference, so every CPU is 10 from its memory.
CORE_HEIGHT = 1
CACHE_HEIGHT_PER_LEVEL = 2
SOCKET_HEIGHT = 9
MEMORY_HEIGHT = 10

NVSWITCH = 1  # a GPU to the switch fabric
GPU_PEER = 2  # a GPU straight to another
PORT = 3  # a port to its PCI function
BRIDGE = 10  # a PCI function to the bridge above it

# These five are multiplied by `scale`.
ROOT = 100  # a root port to its root, and a root to its NUMA node
FIRMWARE = 10  # for each unit of firmware distance, so that crossing sockets outweighs a switch
NUMA = 3000  # added to each link between NUMA nodes, so that no detour beats the direct link
UNKNOWN = 6000  # from a device of unknown locality to each NUMA node, too heavy for a shortcut
C2C = 199  # a GPU's own link to a processor, just lighter than the shortest way through PCI

DEFAULT_FIRMWARE_DISTANCE = 20  # what the kernel assumes without a table
DEFAULT_INITIATOR_DISTANCE = 15

# The heaviest PIX path: from a port up through two bridges of a switch, and down to another port.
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
    "p2p": "PIX",
    "root": "PHB",
    "c2c": "NODE",
    "local": "NODE",
    "numa": "SYS",
    "unknown": "UNKNOWN",
}
_CLASSES = list(_CLASS_OF_KIND.values())
LINK_RANKS = {kind: rank for rank, kind in enumerate(_CLASS_OF_KIND)}


def classify(cost: PathCost) -> PathClass:
    found = _CLASSES[cost.class_rank]
    return "PXB" if found == "PIX" and cost.weight > _WITHIN_ONE_SWITCH else found


def scale(deepest_device: int) -> int:
    """The factor is 1, unless a PCI tree is so deep that the classes' distances would overlap."""
    return 1 + deepest_device // ROOT
