"""What an InfiniBand node description says about a name. It is free text, and often a default."""

import re

_NAME = re.compile(r"\w[\w.-]{0,254}", re.ASCII)
_DEVICE = re.compile(r"HCA-\d+|(?:mlx\d|hfi1)_\w+|(?:qib|mthca|ipath)\d+", re.IGNORECASE)
_PRODUCT = re.compile(
    r"MT\d{4,5}|Mellanox|NVIDIA|QLogic|Intel|Cornelis|Voltaire|ConnectX.*|BlueField.*",
    re.IGNORECASE,
)
_MANAGED_SWITCH = re.compile(r"MF\d+;([^:]+):[^/]*((?:/\w+)*)")


def is_aggregation_node(description: str) -> bool:
    """SHARP's reduction engine inside a switch, which shows as an adapter."""
    return "aggregation node" in description.lower()


def host_and_device(description: str) -> tuple[str | None, str]:
    """The host that an adapter names, if any, and the rest.

    >>> host_and_device("n1 mlx5_0"), host_and_device("MT4129 ConnectX7 Mellanox Technologies")[0]
    (('n1', 'mlx5_0'), None)
    """
    name, *rest = description.split() or [""]
    if (
        not _NAME.fullmatch(name)
        or name.lower().partition(".")[0] == "localhost"
        or (_DEVICE.fullmatch(name) and not rest)
        or (_PRODUCT.fullmatch(name) and rest and not _DEVICE.fullmatch(rest[0]))
    ):
        return None, ""
    return name, " ".join(rest)


def switch_name(description: str) -> str | None:
    """The name that an admin gave. A director's chips also get their slot.

    >>> switch_name("MF0;leaf1:MQM9701/U1"), switch_name("MF0;core:CS7500/L01/U1")
    ('leaf1', 'core-L01-U1')
    """
    if match := _MANAGED_SWITCH.fullmatch(description):
        description = match[1] + (match[2].replace("/", "-") if match[2] != "/U1" else "")
    return description if _NAME.fullmatch(description) else None
