"""What NCCL 2.27 and 2.30 demand of a topology file, restated from reading their source."""

import re
from xml.etree import ElementTree

from tests.formats.exporting import export

_LINE = r' *(</[a-z]+>|<[a-z]+( [a-z_]+="[^"]{1,254}")*/?>)'
_NEEDED = {"cpu": {"arch"}, "pci": {"class", "link_speed", "link_width"}}


def assert_nccl_accepts(host):
    """For a rank on each GPU, with the host's ports and with only a container's interface."""
    text = export(host, "nccl")
    for line in re.sub(r"(?s)<!--.*?-->\n", "", text).splitlines():
        assert re.fullmatch(_LINE, line)
    system = ElementTree.fromstring(text)
    ports = [port for port in host.nodes("nic") if port.pci and port.usable]
    for gpu in host.nodes("gpu"):
        assert not missing_attributes(system, gpu, ports)
        assert not missing_attributes(system, gpu, [])


def missing_attributes(system, gpu, ports):
    """A rank keeps the elements above its GPU and ports, and needs all of them complete.

    It completes those above a card that it looks up by address. It looks a port up by name
    first, and then completes nothing. A port without a card goes to the first <cpu>.
    """
    parents = {child: parent for parent in system.iter() for child in parent}

    def upwards(element):
        return [element, *upwards(parents[element])] if element in parents else []

    cards = {pci.get("busid"): pci for pci in system.iter("pci")}
    nets = {net.get("name"): net for net in system.iter("net")}
    completed, kept = set(upwards(cards[gpu.pci])), set() if ports else {system[0]}
    for port in ports:
        net = nets.get(port.name.partition(":")[0])
        if net is not None:
            kept.update(upwards(net))
        else:
            completed.update(upwards(cards.get(port.pci)))
    return {name for e in kept - completed for name in _NEEDED.get(e.tag, ()) if not e.get(name)}
