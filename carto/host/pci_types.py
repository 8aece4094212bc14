"""What a PCI function is, from its class and vendor."""

from functools import lru_cache

from carto.graph.details import GpuDetails, PciDetails

NVIDIA, AMD, INTEL, MELLANOX = "10de", "1002", "8086", "15b3"
HABANA, AMAZON, TENSTORRENT = "1da3", "1d0f", "1e52"
BRIDGE_CLASS, NVSWITCH_CLASS = "0604", "0680"

_BY_CLASS = {
    "0108": "nvme",
    "0200": "ethernet",
    "0207": "infiniband",
    "0208": "infiniband",  # Omni-Path, whose link layer the kernel calls InfiniBand
    "0c06": "infiniband",
    "0302": "gpu",
    "0b40": "accelerator",
    "1200": "accelerator",
}
_BY_CLASS_AND_VENDOR = {
    ("0280", MELLANOX): "infiniband",  # ConnectX-3; others of this class are wireless
    (NVSWITCH_CLASS, NVIDIA): "nvswitch",
    ("1200", AMD): "gpu",  # Instinct
}
# Neuron and TPU chips have classes that say nothing, so they go by how their ids begin.
_UNCLASSED = {("0880", AMAZON): ("7",), ("ff00", "1ae0"): ("0027", "005", "006", "007")}
_DISPLAY_CLASSES = ("0300", "0380")
# Other makers' display chips are management consoles or emulated. None: the source omits vendors.
_GPU_VENDORS = (NVIDIA, AMD, INTEL, "1ed5", "1d94", None)
_MANAGEMENT_CHIPS = {(AMD, "4752"), (AMD, "5159"), (AMD, "515e")}  # Rage XL, Radeon 7000, ES1000

_PROTOCOLS = {
    "mlx": "roce",
    "roce": "roce",
    "bnxt_re": "roce",
    "ionic": "roce",
    "cxi": "slingshot",
    "efa": "efa",
    "rdmap": "efa",
    "i40iw": "iwarp",
    "cxgb": "iwarp",
    "iw": "iwarp",
}

# The classes that may be a device, whoever made it.
DEVICE_CLASSES = {*_BY_CLASS, *_DISPLAY_CLASSES, *(key[0] for key in _BY_CLASS_AND_VENDOR)}
# These are a device with a few makers only, and are otherwise most of a chipset.
VENDORS_BY_CLASS = dict(_UNCLASSED.keys())


def device_type(details: PciDetails) -> str | None:
    """The node type, or None for a bridge or a chipset function."""
    if isinstance(details, GpuDetails):
        return "gpu"
    pci_class, vendor = details.pci_class or "", details.vendor_id
    if pci_class == BRIDGE_CLASS:  # most functions are, so they skip the tables
        return None
    if pci_class in _DISPLAY_CLASSES:
        is_gpu = vendor in _GPU_VENDORS and (vendor, details.device_id) not in _MANAGEMENT_CHIPS
        return "gpu" if is_gpu else None
    if (details.device_id or "").startswith(_UNCLASSED.get((pci_class, vendor or ""), ())):
        return "accelerator"
    return _BY_CLASS_AND_VENDOR.get((pci_class, vendor or "")) or _BY_CLASS.get(pci_class)


def model_of(details: PciDetails) -> str | None:
    """10de:2330."""
    return details.device_id and details.vendor_id and f"{details.vendor_id}:{details.device_id}"


def rdma_protocol(device: str, is_infiniband: bool) -> str | None:
    """What the name of an RDMA device tells, for files that do not record the protocol."""
    if is_infiniband:
        return "omni-path" if device.startswith(("hfi1", "opa")) else "infiniband"
    return next((word for start, word in _PROTOCOLS.items() if device.startswith(start)), None)


def parse_code(text: str) -> int:
    """A vendor, device or class in hexadecimal, as sysfs writes it. Raises ValueError."""
    if not 0 <= (number := int(text, 16)) <= 0xFFFFFF:
        raise ValueError
    return number


@lru_cache(maxsize=64)  # hundreds of functions have a dozen classes
def parse_class(text: str) -> str:
    """
    >>> parse_class("0x030200")
    '0302'
    """
    return f"{parse_code(text) >> 8:04x}"
