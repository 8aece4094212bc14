"""hwloc's XML, formats 1 to 3, as `lstopo machine.xml` writes it."""

from carto.errors import quoted
from carto.formats.host.hwloc.devices import DeviceReader
from carto.formats.host.hwloc.matrices import gpu_links
from carto.formats.host.hwloc.memory import Memory
from carto.formats.host.hwloc.objects import infos
from carto.formats.host.hwloc.processors import Processors
from carto.formats.host.xml_tree import Element
from carto.host.inventory import Inventory
from carto.host.warning import HostWarning


def read(topology: Element) -> Inventory:
    version = topology.attributes.get("version", "1").strip()
    major = version.partition(".")[0]
    if major not in ("1", "2", "3"):
        raise topology.error(f"has format {quoted(version)}, and carto reads formats 1 to 3")
    machines = topology.each("object")
    if len(machines) != 1:
        raise topology.error(f"holds {len(machines)} top objects, where hwloc writes one")
    warnings: list[HostWarning] = []
    processors = Processors(topology, machines[0], warnings)
    memory = Memory(topology, machines[0], processors, warnings)
    devices = DeviceReader(memory, warnings, typed_by_bits=major == "3")
    for parent, device in processors.attached:
        devices.add(parent, device)
    return Inventory(
        hostname=(infos(topology) | infos(machines[0])).get("HostName"),
        cpus=processors.cpus,
        groups=processors.groups,
        memory=memory.nodes,
        pci=list(devices.functions.values()),
        ports=devices.ports,
        gpu_links=gpu_links(topology, devices),
        warnings=warnings,
    )
