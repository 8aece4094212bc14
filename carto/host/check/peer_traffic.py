"""Settings that keep data from going straight between a GPU and its peers.

A guest needs ACS and an IOMMU, and NVIDIA requires both on Grace, so neither is judged there.
"""

from collections import defaultdict
from collections.abc import Iterator

from carto.graph.findings import Finding
from carto.graph.model import Node, gpu_details, is_management, pci_details
from carto.host import pcie
from carto.host.nvlink import processor_link
from carto.host.pci_types import NVIDIA
from carto.host.rank_devices import rank_devices
from carto.host.wiring import Wiring
from carto.words import some

_NO_ACS = "Turn ACS off in the BIOS, or on each of those ports: setpci -s PORT ECAP_ACS+0x6.w=0000."
_TRANSLATING = ("DMA", "DMA-FQ")


def check_peer_traffic(wiring: Wiring) -> Iterator[Finding]:
    gpus, cards = _ends(wiring)
    names = _names(wiring, gpus + cards)
    system = wiring.host.system
    if gpus and cards and system and system.peer_memory == "none":
        message = "no driver lets a NIC reach GPU memory, so all data passes through host memory"
        fix = "Load nvidia_peermem, or use NVIDIA's open driver on Linux 5.12 or later."
        yield Finding("warning", "no-peer-memory", None, message, names, fix)
    if exemption(wiring):
        return
    for switch, (ports, ends) in switches(wiring).items():
        if redirecting := [
            port.pci or "" for port in ports if pci_details(port).acs == "redirects"
        ]:
            affects = _names(wiring, ends)
            between = f"traffic between {some(affects, 8)}"
            message = f"ACS on {some(redirecting)} sends {between} through the root"
            yield Finding("warning", "acs-redirect", switch, message, affects, _NO_ACS)
    translated = [card for card in gpus + cards if pci_details(card).iommu in _TRANSLATING]
    if translated and gpus and len(gpus + cards) > 1:
        affects = _names(wiring, translated)
        message = (
            f"the IOMMU translates the addresses of {some(affects, 8)}, which slows peer traffic"
        )
        fix = "Boot with iommu=pt, or on Arm with iommu.passthrough=1."
        yield Finding("warning", "iommu-translates", None, message, affects, fix)


def exemption(wiring: Wiring) -> str | None:
    """Why ACS and the IOMMU are as they must be here."""
    host = wiring.host
    emulated = any(pcie.is_emulated(pci_details(node)) for node in host.nodes("pci"))
    if emulated or (host.system and host.system.guest):
        return "a guest needs them, and only its host can tell how they are set"
    gpus = map(gpu_details, host.nodes("gpu"))
    if any(gpu.vendor_id == NVIDIA and processor_link(gpu) for gpu in gpus):
        return "Grace needs them, and rdma-core's rdma_topo checks how Data Direct wants them set"
    return None


def switches(wiring: Wiring) -> dict[str, tuple[list[Node], list[Node]]]:
    """Each top switch on which a GPU has a peer: the bridges on their way, and those cards."""
    gpus, cards = _ends(wiring)
    below: dict[str, list[Node]] = defaultdict(list)
    for card in gpus + cards:
        if len(chain := wiring.chain(card)) > 3:
            below[chain[-2].name].append(card)
    return {
        switch: (list({b.name: b for end in ends for b in wiring.chain(end)[1:-2]}.values()), ends)
        for switch, ends in below.items()
        if (len(ends) > 1 and ends[0] in gpus) or any(wiring.peers.get(e.name) for e in ends)
    }


def _ends(wiring: Wiring) -> tuple[list[Node], list[Node]]:
    """The GPUs, and the functions with RDMA ports. Those that a guest has taken are left out."""
    own = [card for card in wiring.cards if pci_details(card).driver != "vfio-pci"]
    cards = [
        card
        for card in own
        if any(
            p.type in ("infiniband", "rdma") and not is_management(p)
            for p in wiring.devices([card])
        )
    ]
    return rank_devices(own), cards


def _names(wiring: Wiring, cards: list[Node]) -> tuple[str, ...]:
    devices = (d for card in cards for d in wiring.stands_for(card))
    return tuple(dict.fromkeys(device.name for device in devices if device.type != "ethernet"))
