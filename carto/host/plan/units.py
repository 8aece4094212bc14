"""What a rank gets as a GPU: a whole GPU or accelerator, or a partition or tile of one."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from carto.errors import BadInput, TooLarge, quoted
from carto.graph.model import Node, gpu_details, partition_names, pci_details
from carto.graph.names import pci_address
from carto.host.host import Host
from carto.host.pci_types import AMD, INTEL, NVIDIA
from carto.host.rank_devices import rank_devices
from carto.integers import listed
from carto.words import some, split_commas

MAX_UNITS = 128


class Unit(Struct, frozen=True):
    name: str  # gpu0, or gpu0.3 for a part
    gpu: Node
    part: int | None = None

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def vendor(self) -> str | None:
        return pci_details(self.gpu).vendor_id

    @property
    def is_mig(self) -> bool:
        return self.part is not None and self.vendor == NVIDIA


def processors(host: Host) -> list[Node]:
    return rank_devices(host.nodes("gpu,accelerator"))


def units_of(gpus: Iterable[Node]) -> list[Unit]:
    """The runtimes show a partitioned GPU only as its partitions."""
    units = []
    for gpu in gpus:
        details = gpu_details(gpu)
        # A virtual function goes to a guest, and no runtime here can select it.
        if details.mig or (details.partitions and not pci_address(details.partitions[0])):
            units += parts_of(gpu)
        else:
            units.append(Unit(gpu.name, gpu))
    return units


def parts_of(gpu: Node) -> list[Unit]:
    return [Unit(name, gpu, part) for part, name in enumerate(partition_names(gpu))]


def free_units(host: Host, given: Sequence[str] | str | None) -> list[Unit]:
    """These, or all that are usable, in graph order. A GPU's name stands for all its partitions."""
    units = units_of(processors(host))
    if given is not None:
        names = split_commas(given) if isinstance(given, str) else map(str, listed(given, "gpus"))
        wanted = {unit for name in names for unit in named(host, name)}
        gpus = host.nodes("gpu,accelerator")
        order = [unit for gpu in gpus for unit in (Unit(gpu.name, gpu), *parts_of(gpu))]
        whole = {unit.gpu.name for unit in wanted if unit.part is None}
        units = [u for u in order if u in wanted and (u.part is None or u.gpu.name not in whole)]
    if len(units) > MAX_UNITS:
        raise TooLarge(f"{len(units)} free GPUs are past the limit of {MAX_UNITS}; name fewer")
    return [unit for unit in units if unit.gpu.usable]


def named(host: Host, name: str) -> list[Unit]:
    if name.isdecimal():
        raise BadInput(
            f"gpus: {name} could be a CUDA, /dev or PCI-order number; "
            f"give a name such as gpu{name}, a PCI address or a UUID"
        )
    if (gpu := host.find_node(name)).type not in ("gpu", "accelerator"):
        raise BadInput(f"gpus: {quoted(name)} is not a GPU")
    details, word = gpu_details(gpu), name.strip().lower()
    for names in (partition_names(gpu), details.partitions, details.partition_uuids):
        for part, own in zip(parts_of(gpu), names, strict=False):
            if own.lower() == word:
                return [part]
    return units_of([gpu])


def candidates(free: Sequence[Unit], ranks: int, each: int | None) -> list[Unit]:
    """What a job chooses from: of one vendor and whole, as far as those are enough."""
    wanted = ranks * (each or 1)
    units = of_one_vendor(free, wanted)
    whole = [unit for unit in units if unit.part is None]
    if len(whole) >= wanted:
        return whole
    tiled = [unit for unit in whole if unit.vendor == INTEL and parts_of(unit.gpu)]
    units = [tile for u in units for tile in (parts_of(u.gpu) if u in tiled else [u])]
    if (each or 1) > 1:  # most drivers show a process only one MIG instance
        units = [unit for unit in units if not unit.is_mig]
    if len(tiled) < len(whole):  # no whole GPU stays idle while a rank runs on a partition
        spare = [unit for unit in units if unit.part is not None][wanted - len(whole) :]
        return [unit for unit in units if unit not in spare]
    return units


def notes_on(given: Sequence[Unit], gpus: Sequence[Node]) -> list[str]:
    """Where a job has less than whole, working GPUs."""
    notes = []
    if lost := [gpu.name for gpu in gpus if not gpu.usable]:
        notes.append(f"{some(lost)} fell off the bus, and no rank gets it")
    parts = [unit.name for unit in given if unit.part is not None]
    if parts and len(parts) < len(given):
        notes.append(f"whole GPUs are too few, so some ranks have only a part: {some(parts)}")
    if len(given) > 1 and any(unit.is_mig for unit in given):
        notes.append("MIG instances have no NVLink or peer access, which NCCL needs")
    return notes


def of_one_vendor(units: Sequence[Unit], wanted: int) -> list[Unit]:
    """Leave out a processor's built-in graphics, if the main vendor's units are enough."""
    counts = Counter(unit.vendor for unit in units)
    main = max(counts, key=lambda v: (counts[v], v == NVIDIA, v == AMD, v != INTEL), default=None)
    return [unit for unit in units if unit.vendor == main or counts[main] < wanted]
