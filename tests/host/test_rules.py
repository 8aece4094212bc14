"""The distance rules on generated machines."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from carto.errors import TooLarge
from carto.graph.details import CacheDetails, CoreDetails, MemoryDetails, PciDetails, SocketDetails
from carto.host.builder import build, draft
from carto.host.inventory import (
    NVSWITCH,
    CpuGroup,
    GpuLink,
    Inventory,
    MemoryNode,
    PciFunction,
    Port,
)
from tests.support.machines import Machine
from tests.support.rules import assert_rules


@st.composite
def inventories(draw):
    nodes, cores, threads = (draw(st.integers(1, most)) for most in (4, 4, 2))
    count = nodes * cores * threads

    def groups(size, details):
        return [CpuGroup(frozenset(range(i, i + size)), details) for i in range(0, count, size)]

    spans = st.sampled_from([threads * c for c in (1, 2, cores, 2 * cores, nodes * cores)])
    inventory = Inventory(
        cpus=frozenset(range(count)) - draw(st.sets(st.integers(1, count), max_size=2))
    )
    inventory.groups += groups(threads, CoreDetails())
    inventory.groups += groups(
        draw(st.sampled_from([threads, cores * threads, count])), SocketDetails()
    )
    inventory.groups += groups(draw(spans), CacheDetails(level=3))
    ids = sorted(draw(st.sets(st.integers(0, 20), min_size=nodes, max_size=nodes + 2)))
    for index, node in enumerate(ids):
        row = {other: 10 if other == node else draw(st.integers(11, 255)) for other in ids}
        cpus = frozenset(range(index * cores * threads, (index + 1) * cores * threads))
        inventory.memory.append(MemoryNode(node, cpus, MemoryDetails(distances=row)))

    places = st.sampled_from([None, *((node,) for node in ids)])
    bridges, gpus, cards = [], [], []
    for number in range(draw(st.integers(0, 30))):
        parent = draw(st.sampled_from([None, *bridges, *bridges[-1:] * 8]))
        pci_class = draw(st.sampled_from(["0604", "0604", "0302", "0200", "0108"]))
        function = PciFunction(
            address=f"0000:{number + 16:02x}:00.0",
            root=parent.root if parent else f"pci0000:0{draw(st.integers(0, 2))}",
            parent=parent and parent.address,
            numa=draw(places),
            details=PciDetails(pci_class=pci_class),
        )
        inventory.pci.append(function)
        {"0604": bridges, "0302": gpus, "0200": cards}.get(pci_class, []).append(function)
    for card in cards:
        for _ in range(draw(st.integers(0, 2))):
            name = f"eth{len(inventory.ports)}"
            inventory.ports.append(Port(name=name, type="ethernet", functions=(card.address,)))
    if draw(st.booleans()):
        inventory.ports.append(Port(name="soft0:1", type="rdma"))
    ends = st.sampled_from([NVSWITCH, *(gpu.address for gpu in gpus)])
    inventory.gpu_links = [GpuLink(gpu.address, draw(ends), "nvlink", 200) for gpu in gpus]
    return inventory


@settings(max_examples=300)
@given(inventories())
def test_the_rules_hold_on_generated_machines(inventory):
    assert_rules(build(inventory))


def test_the_rules_hold_on_the_gpu_server(server):
    assert_rules(server)


def test_classes_and_bandwidth_on_the_gpu_server(server):
    def seen(source, target):
        route = server.distance(source, target)
        return route.path_class, route.bandwidth_gbps

    assert seen("gpu0", "gpu0") == ("SELF", None)
    assert seen("cpu0", "cpu192") == ("CORE", None)
    assert seen("cpu0", "cpu1") == ("CACHE", None)
    assert seen("cpu0", "cpu8") == ("NODE", None)
    assert seen("cpu0", "cpu24") == ("SYS", None)
    assert seen("gpu0", "mlx5_0") == ("PIX", 400)
    assert seen("gpu0", "nvme0") == ("PIX", 63.02)
    assert seen("gpu0", "eth0") == ("NODE", 10)
    assert seen("gpu0", "gpu1") == ("SYS", 504.12)


def test_a_very_deep_tree_keeps_the_classes_apart():
    inventory = Inventory(cpus=frozenset([0]), memory=[MemoryNode(0, frozenset([0]))])

    def add(parent, pci_class):
        address, details = f"0000:{len(inventory.pci):02x}:00.0", PciDetails(pci_class=pci_class)
        inventory.pci.append(
            PciFunction(address=address, root="pci0000:00", parent=parent, details=details)
        )
        return address

    top = add(None, "0604")
    for _ in range(2):
        bridge = top
        for _ in range(14):
            bridge = add(bridge, "0604")
        add(bridge, "0302")
        add(None, "0302")
    host = build(inventory)
    assert host.distance("gpu0", "gpu2").path_class == "PXB"
    assert_rules(host)


def test_links_to_several_switches_add_up():
    def function(bus, pci_class):
        details = PciDetails(pci_class=pci_class, vendor_id="10de")
        return PciFunction(address=f"0000:0{bus}:00.0", root="pci0000:00", details=details)

    gpus, chips = [function(b, "0302") for b in (1, 2)], [function(b, "0680") for b in range(3, 9)]
    links = [GpuLink(gpu.address, chip.address, "nvlink", 200) for gpu in gpus for chip in chips]
    route = build(Inventory(pci=gpus + chips, gpu_links=links)).distance("gpu0", "gpu1")
    assert (route.path, route.bandwidth_gbps) == (["gpu0", "nvswitch0", "gpu1"], 1200)


def test_a_nic_behind_switches_on_this_socket_beats_one_on_the_other(tmp_path):
    machine = Machine(tmp_path, sockets=2, nodes=2)
    machine.memory(0, machine.node_cpus[0], distances=[10, 12, 21, 21])
    switches = "10:00.0/11:00.0/12:00.0/13:00.0/14:00.0"
    machine.ethernet("near", machine.pci(f"{switches}/15:00.0", "ethernet", 1))
    machine.ethernet("far", machine.pci("20:00.0/21:00.0", "ethernet", 2))
    assert [entry.name for entry in machine.load().nearest("cpu0", "nic")] == ["near"]


def test_ports_with_one_name_stay_apart_with_short_names():
    ports = [Port(name="eth0", type="ethernet") for _ in range(300)]
    names = [node.name for node in build(Inventory(ports=ports)).nodes()]
    assert (len(names), max(map(len, names))) == (300, len("ethernet:eth0@299"))


def test_too_many_links_are_refused(monkeypatch):
    monkeypatch.setattr(draft, "MAX_LINKS", 100)
    nodes = [MemoryNode(node, None) for node in range(8)]
    with pytest.raises(TooLarge, match="links"):
        build(Inventory(cpus=frozenset(range(64)), memory=nodes))
