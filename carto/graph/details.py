"""What is known of each type of node. A value that is not known is None, never 0."""

from typing import Literal

from msgspec import Struct

MemoryKind = Literal["dram", "hbm", "cxl", "pmem", "gpu", "empty", "unknown"]
CoreKind = Literal["performance", "efficiency"]


class NoDetails(Struct, frozen=True, kw_only=True, tag_field="schema", tag="none"):
    """A node of which only the name and type are known."""


class CoreDetails(NoDetails, frozen=True, kw_only=True, tag="core"):
    """A core or one of its CPUs. `kind` is null where all cores are alike."""

    kind: CoreKind | None = None


class CacheDetails(NoDetails, frozen=True, kw_only=True, tag="cache"):
    """A cache that several cores share."""

    level: int
    bytes: int | None = None


class SocketDetails(NoDetails, frozen=True, kw_only=True, tag="socket"):
    """A processor package. Firmware's `package_id` can be sparse, so names do not use it."""

    package_id: int | None = None
    model: str | None = None


class Access(Struct, frozen=True, kw_only=True):
    """What firmware (HMAT) declares for a memory node, as seen from its best initiators."""

    initiators: tuple[int, ...] = ()
    read_latency_ns: int | None = None
    write_latency_ns: int | None = None
    read_bandwidth_mib_s: int | None = None
    write_bandwidth_mib_s: int | None = None


class MemoryDetails(NoDetails, frozen=True, kw_only=True, tag="memory"):
    """A NUMA node. `distances` is the firmware's row, by node id."""

    kind: MemoryKind = "unknown"
    bytes: int | None = None
    distances: dict[int, int] | None = None
    access: Access | None = None
    side_cache_bytes: int | None = None


class PcieLink(Struct, frozen=True, kw_only=True):
    """One end of a PCIe link: speeds in GT/s, widths in lanes."""

    speed_gts: float | None = None
    width: int | None = None
    max_speed_gts: float | None = None
    max_width: int | None = None
    bandwidth_gbps: float | None = None  # only from a source that gives no speed and width


class PciDetails(NoDetails, frozen=True, kw_only=True, tag="pci"):
    """A PCI function. Ids and the class are four hexadecimal digits, as lspci prints them."""

    pci_class: str | None = None
    vendor_id: str | None = None
    device_id: str | None = None
    model: str | None = None
    driver: str | None = None
    link: PcieLink | None = None
    physical_function: str | None = None  # set on a virtual function


class PortDetails(PciDetails, frozen=True, kw_only=True, tag="port"):
    """A network port. A bond's `speed_gbps` is its total; one flow gets `flow_gbps`."""

    state: str | None = None  # the kernel's word: up, down, active, init...
    enabled: bool | None = None  # false if switched off, as opposed to unplugged
    speed_gbps: float | None = None
    flow_gbps: float | None = None
    mtu: int | None = None
    mac: str | None = None
    addresses: tuple[str, ...] | None = None
    bond_mode: str | None = None
    members: tuple[str, ...] = ()
    vlans: tuple[str, ...] = ()
    link_layer: str | None = None
    protocol: str | None = None  # infiniband, omni-path, roce, iwarp or efa
    guid: str | None = None
    node_guid: str | None = None
    netdev: str | None = None
    software: bool = False


class GpuDetails(PciDetails, frozen=True, kw_only=True, tag="gpu"):
    """A GPU. `minor` is the N of /dev/nvidiaN, which need not follow PCI order."""

    uuid: str | None = None
    minor: int | None = None
    render_node: str | None = None
    memory_bytes: int | None = None
    partitions: tuple[str, ...] = ()
    architecture: str | None = None  # sm_90, gfx942
    link_counts: dict[str, int] | None = None  # NVLinks or xGMI links to each node, by its name


class DriveDetails(PciDetails, frozen=True, kw_only=True, tag="drive"):
    """An NVMe controller."""

    namespaces: tuple[str, ...] = ()


class NvSwitchDetails(NoDetails, frozen=True, kw_only=True, tag="nvswitch"):
    """All of a host's NVSwitch chips, which act as one fabric."""

    chips: tuple[str, ...] = ()


class FabricDetails(NoDetails, frozen=True, kw_only=True, tag="fabric"):
    """A host or switch of a fabric. A leaf switch has `level` 0."""

    description: str | None = None
    guids: tuple[str, ...] = ()
    level: int | None = None


Details = (
    NoDetails
    | CoreDetails
    | CacheDetails
    | SocketDetails
    | MemoryDetails
    | PciDetails
    | PortDetails
    | GpuDetails
    | DriveDetails
    | NvSwitchDetails
    | FabricDetails
)
