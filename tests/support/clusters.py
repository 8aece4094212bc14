"""Synthetic clusters: hosts that are alike, yet each with its own identity and noise."""

import random

import msgspec
from msgspec.structs import replace

from carto.graph.details import DriveDetails, GpuDetails, MemoryDetails, PortDetails
from tests.support.machines import Machine


def guid(number):
    return f"{number:019_x}".replace("_", ":")


def individual(graph, number):
    """Host `number` of this kind. Its Nth InfiniBand adapter has the GUID `adapter(number, N)`."""
    chance = random.Random(number)
    drives = [node.name for node in graph.nodes if node.type == "nvme"]
    names = dict(zip(drives, chance.sample(drives, len(drives)), strict=True))
    idle = {n.pci for n in graph.nodes if n.type == "gpu" and chance.random() < 0.5}
    gpus = {node.name for node in graph.nodes if node.type == "gpu" and node.pci in idle}
    idle |= {link.target for link in graph.links if link.source in gpus and link.kind == "pcie"}
    nodes, adapters = [], 0
    for index, node in enumerate(graph.nodes):
        details, aliases = node.details, node.aliases
        if isinstance(details, MemoryDetails):
            details = replace(details, bytes=details.bytes - chance.randrange(200 << 20))
        elif isinstance(details, DriveDetails):
            details = replace(details, namespaces=(f"{names[node.name]}n1",))
            aliases = (node.pci, *details.namespaces)
        elif isinstance(details, GpuDetails):
            details = replace(details, uuid=f"GPU-{number:08x}-{index:04x}")
            aliases = (*aliases, details.uuid)
        elif node.type == "infiniband":
            base, adapters = adapter(number, adapters), adapters + 1
            details = replace(details, node_guid=guid(base), guid=guid(base + 1))
            aliases = (aliases[0], details.node_guid, details.guid)
        elif isinstance(details, PortDetails):
            mac = "02:" + (number << 16 | index).to_bytes(5).hex(":")
            address = f"10.{index % 256}.{number >> 8}.{number & 255}"
            details, aliases = replace(details, mac=mac, addresses=(address,)), (mac,)
        if node.pci in idle and details.link:
            details = replace(details, link=replace(details.link, speed_gts=2.5))
        if details is not node.details:
            node = replace(node, name=names.get(node.name, node.name), aliases=aliases)
            node = replace(node, details=details)
        nodes.append(node)
    links = [
        replace(k, source=names.get(k.source, k.source), target=names.get(k.target, k.target))
        if k.source in names or k.target in names
        else k
        for k in graph.links
    ]
    return replace(graph, hostname=f"n{number}", nodes=nodes, links=links)


def adapter(number, index):
    return 0x0200_0000_0000_0000 + (number << 8) + 4 * index


def save(folder, graph, *numbers):
    """Write hosts of one kind, as n1.json and so on."""
    folder.mkdir(exist_ok=True)
    for number in numbers:
        (folder / f"n{number}.json").write_bytes(msgspec.json.encode(individual(graph, number)))
    return folder


def pair(root, nic="switch", gpu=True, gpu_lanes=16):
    """Two sockets, a GPU, and InfiniBand on the GPU's `switch`, on the `far` socket, or None."""
    machine = Machine(root, sockets=2, cores=4)
    switch = "10:01.0/11:00.0/12"
    if gpu:
        address = machine.pci(f"{switch}:00.0/13:00.0", "gpu", 0, (32, 16))
        for end in ("0000:12:00.0", address):
            machine.pcie(end, 32, gpu_lanes, 32, 16)
    if nic:
        path, numa = (f"{switch}:01.0/14:00.0", 0) if nic == "switch" else ("80:01.0/81:00.0", 1)
        machine.rdma("mlx5_0", machine.pci(path, "infiniband", numa, (32, 16)))
    machine.ethernet("eth0", machine.pci("00:01.0/01:00.0", "ethernet", 0, (8, 4)), gbps=10)
    return machine
