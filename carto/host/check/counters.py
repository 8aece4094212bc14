"""Errors that links have counted. One reading cannot tell whether they are old."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from carto.graph.findings import Finding, Severity
from carto.graph.model import Node, is_management, pci_details, port_details
from carto.host.check.serving import GpuRails
from carto.host.wiring import Wiring
from carto.words import some

FLAPS = ("link_downed", "carrier_down_count")
# A link goes down once or twice while a host boots and sets it up.
_USUAL = {"link_downed": 1, "carrier_down_count": 4}


class Counted(Struct, frozen=True):
    """The counters of one port, or of one end of a PCIe link."""

    key: str  # the same after a rescan that renames devices
    node: str
    label: str
    counts: Mapping[str, int]  # those that are not 0
    affects: tuple[str, ...]
    carries_jobs: bool
    fix: str

    def finding(self, severity: Severity, what: str) -> Finding:
        return Finding(
            severity, "link-errors", self.node, f"{self.label} {what}", self.affects, self.fix
        )


def check_counters(wiring: Wiring) -> Iterator[Finding]:
    for counted in counters(wiring):
        if counts := unusual(counted.counts):
            listed = some([f"{n} {counter_words(name)}" for name, n in counts.items()])
            yield counted.finding("warning", f"has counted {listed} since its counters were reset")


def counter_words(name: str) -> str:
    return f"{name} errors" if name in ("correctable", "nonfatal", "fatal") else name


def unusual(counts: Mapping[str, int]) -> dict[str, int]:
    return {name: count for name, count in counts.items() if count > _USUAL.get(name, 0)}


def counters(wiring: Wiring) -> Iterator[Counted]:
    rails = None
    for port in wiring.host.nodes("nic"):
        details = port_details(port)
        if details.link_errors is not None and not is_management(port):
            rails = rails or GpuRails(wiring)
            affects = *(view.name for view in rails.views(port)), *rails.relying_on(port)
            fix = "Clean, reseat or replace the cable and its transceivers."
            key = f"{port.pci} {port.name}"
            jobs = details.role == "compute" or (port.usable and rails.matters(port))
            yield Counted(key, port.name, port.name, details.link_errors, affects, jobs, fix)
    below: dict[str, list[Node]] = {}
    for card in wiring.cards:
        for end in wiring.chain(card):
            if pci_details(end).aer is not None:
                below.setdefault(end.name, []).append(card)
    for name, cards in below.items():
        end, devices = wiring.nodes[name], wiring.devices(cards)
        names = tuple(device.name for device in devices)
        node = names[0] if end in cards else name
        label = f"the PCIe link at {end.pci}, which carries {some(names)},"
        fix = "Reseat the card, its riser and their cables."
        jobs = any(map(carries_jobs, devices))
        yield Counted(end.pci or name, node, label, pci_details(end).aer or {}, names, jobs, fix)


def carries_jobs(device: Node) -> bool:
    return device.type in ("gpu", "accelerator") or port_details(device).role == "compute"
