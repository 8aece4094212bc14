"""Each set of GPUs and ports that a job could get on a host, the better ones first."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, combinations, islice, product
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

from carto.errors import Infeasible
from carto.host.offers.parts import CoreSet, Parts
from carto.host.plan import units
from carto.host.plan.faults import touches
from carto.host.plan.model import Plan
from carto.host.plan.need import Need
from carto.host.plan.paths import class_rank

MAX_GPU_SETS = 256
MAX_PORT_SETS = 36  # for each set of GPUs
MAX_AREA_SETS = 40  # for a job without GPUs
MAX_OFFERS = 1024

Bank = tuple[str, ...]  # GPUs that are alike to a job: as near to the same ports, cores and GPUs
Demands = tuple[tuple[CoreSet, int], ...]  # how many cores must be free among which

_NVL = class_rank("NVL")


class Offer(Struct, frozen=True, eq=False):
    gpus: tuple[tuple[Bank, int], ...]  # how many of each
    ports: tuple[str, ...]
    cores: Demands
    local_cores: Demands = ()
    area: CoreSet = -1  # where its ranks may run
    rails: tuple[object, ...] | None = None  # None if they depend on what is free
    rails_by_rank: tuple[object, ...] = ()
    unlinked: int = 0  # pairs of its GPUs that NVLink does not join
    is_best: bool = False  # no other GPUs are nearer to each other
    lesser: bool = False  # it has partitions, or GPUs of a vendor of which the host has few


class Menu:
    """It is `complete` if a host on which no offer is free cannot take the job at all."""

    def __init__(self, parts: Parts, need: Need) -> None:
        self.parts, self.need = parts, need
        self.complete = True
        found = self._of_gpus() if need.gpus else self._of_cores()
        self.offers = list(self._first(found, MAX_OFFERS))
        self.least_unlinked = min((offer.unlinked for offer in self.offers), default=0)

    @property
    def can_be_linked(self) -> bool:
        """Whether NVLink would join all of the job's GPUs on an idle host."""
        return bool(self.offers) and not self.least_unlinked

    @lru_cache(2048)  # noqa: B019, as a menu is small and the cache is bounded
    def plan(
        self, gpus: tuple[str, ...], ports: tuple[str, ...] | None, cores: CoreSet
    ) -> Plan | None:
        """With exactly these GPUs and ports or, without `ports`, with the best of the GPUs."""
        host, cpus = self.parts.host, self.parts.cpus_of(cores)
        with suppress(Infeasible):
            if ports is None:
                return self.need.plan(host, gpus, cpus)
            return self.need.plan_with(host, gpus, ports or None, cpus)
        return None

    def _first(self, found: Iterator[Offer], most: int) -> Iterator[Offer]:
        yield from islice(found, most)
        self.complete &= next(found, None) is None

    def _of_cores(self) -> Iterator[Offer]:
        """The cores next to as few ports as will do, and last any cores at all."""
        parts, need = self.parts, self.need
        areas = {p: area for p, area in parts.areas.items() if not touches(parts.host, p)}
        sizes = sorted((area.bit_count() for area in areas.values()), reverse=True)
        fewest = next((n for n in range(len(sizes) + 1) if sum(sizes[:n]) >= need.cores), 0)
        counts = range(fewest, max(fewest, need.ranks) + 1) if fewest else ()
        chosen = chain.from_iterable(combinations(areas, count) for count in counts)
        for some in [*islice(chosen, MAX_AREA_SETS), *[tuple(areas)] * (len(areas) in counts)]:
            area, ports = sum(map(areas.__getitem__, some)), parts.in_order(chain(*some))
            each = -(-need.cores // len(some))
            demands: Demands = tuple((areas[own], each) for own in some)
            # Uneven shares take a count of each set of areas, so only where those are few.
            if len(some) == len(areas) or len(areas) <= 4:
                demands = (
                    (area, need.cores),
                    *((own, min(each, need.cores // need.ranks)) for own, _ in demands),
                )
            yield Offer((), ports, demands, (), area, parts.rails(ports))
        yield Offer((), tuple(parts.ports), ((parts.all_cores, need.cores),))

    def _of_gpus(self) -> Iterator[Offer]:
        parts, need = self.parts, self.need
        left, is_first = parts.units, True
        # Those that a plan takes by choice come first, and then those that it would turn to.
        while offered := units.candidates(left, need.ranks, need.gpus_per_rank):
            yield from self._among([unit.name for unit in offered], is_first)
            self.complete &= is_first and offered == left
            taken = {unit.gpu.name for unit in offered}
            left, is_first = [unit for unit in left if unit.gpu.name not in taken], False

    def _among(self, offered: Sequence[str], is_first: bool) -> Iterator[Offer]:
        parts, wanted = self.parts, self.need.gpus
        banks = self._banks([gpu for gpu in offered if self._will_do(gpu)])
        # If the sets are too many to list, those that NVLink joins must be among the listed.
        islands = dict.fromkeys(
            tuple(other for other in banks if parts.link(bank[0], other[0])[0] <= _NVL)
            for bank in banks
        )
        found = list(islice(_counts(banks, wanted), MAX_GPU_SETS + 1))
        if len(found) > MAX_GPU_SETS:
            self.complete, most = False, MAX_GPU_SETS // len(islands) + 1
            joined = (takes for some in islands for takes in islice(_counts(some, wanted), most))
            found = list(dict.fromkeys([*joined, *found]))
        ranked = sorted(((self._badness(takes), takes) for takes in found), key=itemgetter(0))
        for badness, takes in ranked[:MAX_GPU_SETS]:
            gpus = parts.in_order(gpu for bank, count in takes for gpu in bank[:count])
            if self._is_near_enough(gpus):
                lesser = not is_first or any(map(parts.is_partition, gpus))
                for offer in self._with_ports(takes, gpus):
                    yield replace(offer, is_best=badness == ranked[0][0], lesser=lesser)

    def _will_do(self, gpu: str) -> bool:
        parts, need = self.parts, self.need
        if need.nic_class and parts.nic_class(gpu) > class_rank(need.nic_class):
            return False
        return not touches(parts.host, [gpu, *(parts.nearest[gpu] if need.network else ())])

    def _banks(self, gpus: Sequence[str]) -> list[Bank]:
        parts = self.parts
        banks: list[list[str]] = []

        def are_alike(one: str, other: str) -> bool:
            return (
                parts.nearest[one] == parts.nearest[other]
                and parts.local[one] == parts.local[other]
                and all(
                    parts.link(one, third) == parts.link(other, third)
                    for third in gpus
                    if third not in (one, other)
                )
            )

        for gpu in gpus:
            if not (bank := next((bank for bank in banks if are_alike(bank[0], gpu)), None)):
                banks.append(bank := [])
            bank.append(gpu)
        return list(map(tuple, banks))

    def _badness(self, takes: Sequence[tuple[Bank, int]]) -> tuple[object, ...]:
        gpus = [gpu for bank, count in takes for gpu in bank[:count]]
        links = sorted((self.parts.link(*pair) for pair in combinations(gpus, 2)), reverse=True)
        ports = {self.parts.nearest[gpu] for gpu in gpus}
        far = sum(map(self.parts.nic_class, gpus))
        return sum(link[0] > _NVL for link in links), far, len(ports), links, self.parts.block(gpus)

    def _is_near_enough(self, gpus: tuple[str, ...]) -> bool:
        need = self.need
        if need.gpus_per_rank != 1 and (need.gpu_class or need.cpu_class):
            return self.plan(gpus, None, self.parts.all_cores) is not None
        allowed = class_rank(need.gpu_class)
        return all(self.parts.link(*pair)[0] <= allowed for pair in combinations(gpus, 2))

    def _with_ports(
        self, takes: tuple[tuple[Bank, int], ...], gpus: Sequence[str]
    ) -> Iterator[Offer]:
        """GPUs get their fair share of the ports that they have in common with others."""
        parts, need = self.parts, self.need
        choices = [
            list(islice(combinations(ports, parts.share(ports, users)), MAX_PORT_SETS))
            for ports, users in Counter(map(parts.nearest.__getitem__, gpus)).items()
        ]
        cores: Demands = ((parts.all_cores, need.cores),) if parts.all_cores else ()
        if need.cpu_class:
            cores += self._demands(parts.cores_within(gpu, need.cpu_class) for gpu in gpus)
        local = self._demands(map(parts.local.__getitem__, gpus))
        unlinked = sum(parts.link(*pair)[0] > _NVL for pair in combinations(gpus, 2))
        for some in islice(product(*choices), MAX_PORT_SETS):
            ports = parts.in_order(chain(*some))
            by_rank = tuple(parts.rails(set(parts.nearest[g]).intersection(ports)) for g in gpus)
            yield Offer(takes, ports, cores, local, -1, parts.rails(ports), by_rank, unlinked)

    def _demands(self, areas: Iterable[CoreSet]) -> Demands:
        """From the cores that each GPU would like."""
        gpus: dict[CoreSet, int] = defaultdict(int)
        for area in areas if self.parts.all_cores else ():
            gpus[area] += 1
        return tuple((area, n * self.need.cores // self.need.gpus) for area, n in gpus.items())


def _counts(banks: Sequence[Bank], wanted: int) -> Iterator[tuple[tuple[Bank, int], ...]]:
    """Each way to take so many GPUs from the banks, those that fill the first banks first."""
    if not wanted:
        yield ()
    elif wanted <= sum(map(len, banks)):
        for count in range(min(wanted, len(banks[0])), -1, -1):
            for rest in _counts(banks[1:], wanted - count):
                yield ((banks[0], count), *rest) if count else rest
