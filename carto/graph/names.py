"""Finding a node by any of its names."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import islice

from carto.errors import BadInput, NotFound, quoted
from carto.graph.model import Node, partition_names

_PCI = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([0-9a-f]{1,2})\.([0-7])")
_GUID = re.compile(r"0x([0-9a-f]{9,16})|((?:[0-9a-f]{4}:?){3}[0-9a-f]{4})")
_NUMBER = re.compile(r"([0-9]+)")
_MAX_COMPARED = 1000  # difflib takes about 10 microseconds a name


def pci_address(text: str) -> str | None:
    """The kernel's spelling of a PCI address, or None if `text` is not one.

    >>> pci_address("3B:00.0"), pci_address("00000000:3b:00.0")
    ('0000:3b:00.0', '0000:3b:00.0')
    """
    match = _PCI.fullmatch(text.strip().lower())
    if not match:
        return None
    domain, bus, device, function = (int(part, 16) for part in match.groups("0"))
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function}"


def guid(text: str) -> str | None:
    """The kernel's spelling of a GUID, or None if `text` is not one.

    >>> guid("0x2C90300F9BFA1")
    '0002:c903:00f9:bfa1'
    """
    match = _GUID.fullmatch(text.strip().lower())
    if not match:
        return None
    return spell_guid(int((match[1] or match[2]).replace(":", ""), 16))


def spell_guid(number: int) -> str:
    return number.to_bytes(8).hex(":", 2)


def port_guid(address: str) -> str | None:
    """The GUID that a GID or an IPoIB address ends in. The kernel writes zeros for none.

    >>> port_guid("fe80:0000:0000:0000:0002:c903:00f9:bfa1"), port_guid("fe80" + ":0000" * 7)
    ('0002:c903:00f9:bfa1', None)
    """
    digits = address.replace(":", "")[-16:]
    return guid(digits) if digits.strip("0") else None


def nvme_names(block_device: str) -> tuple[str, str] | None:
    """The controller and the namespace. nvme0c1n1 is the path to nvme0n1 through controller 1.

    >>> nvme_names("nvme0c1n1"), nvme_names("nvme2n1"), nvme_names("nvme2")
    (('nvme1', 'nvme0n1'), ('nvme2', 'nvme2n1'), None)
    """
    match = re.fullmatch(r"nvme([0-9]+)(?:c([0-9]+))?(n[0-9]+)", block_device)
    return (f"nvme{match[2] or match[1]}", f"nvme{match[1]}{match[3]}") if match else None


def natural(name: str) -> list[str]:
    """A sort key that puts eth2 before eth10."""
    return [part.zfill(20) if part.isdigit() else part for part in _NUMBER.split(name)]


def unknown_name(what: str, name: str, known: Collection[str]) -> NotFound:
    """The error for a name that matches nothing, with the names it comes close to."""
    from difflib import get_close_matches

    wanted = name[:64].lower()
    pool = known
    while wanted and len(known) > _MAX_COMPARED:  # keep the names with the longest same prefix
        pool = [other for other in known if other.lower().startswith(wanted)]
        if pool:
            break
        wanted = wanted[: len(wanted) * 3 // 4]
    close = get_close_matches(name[:64].lower(), list(islice(pool, _MAX_COMPARED)), 5, 0.5)
    advice = f"close matches: {', '.join(close)}" if close else None
    return NotFound(f"no {what} is called {quoted(name)}", code=f"unknown-{what}", advice=advice)


class Names:
    """Tries the exact name, then aliases, then both in any spelling."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes

    def find(self, name: str) -> Node:
        if node := self._nodes.get(name):
            return node
        found = self._aliases.get(name) or self._spellings.get(_normalized(name))
        if not found:
            raise unknown_name("node", name, [*self._nodes, *self._aliases])
        if len(found) > 1:
            raise BadInput(
                f"{quoted(name)} is ambiguous: it could be {', '.join(found)}",
                code="ambiguous-name",
            )
        return self._nodes[next(iter(found))]

    @cached_property
    def _aliases(self) -> dict[str, dict[str, None]]:
        index: dict[str, dict[str, None]] = defaultdict(dict)  # dicts as ordered sets
        for node in self._nodes.values():
            for alias in (*node.aliases, *(partition_names(node) if node.type == "gpu" else ())):
                index[alias][node.name] = None
        return index

    @cached_property
    def _spellings(self) -> dict[str, dict[str, None]]:
        by_name: dict[str, dict[str, None]] = defaultdict(dict)
        for name in self._nodes:
            by_name[_normalized(name)][name] = None
        by_alias: dict[str, dict[str, None]] = defaultdict(dict)
        for alias, names in self._aliases.items():
            by_alias[_normalized(alias)].update(names)
        return by_alias | by_name


def _normalized(name: str) -> str:
    return pci_address(name) or guid(name) or name.strip().casefold()
