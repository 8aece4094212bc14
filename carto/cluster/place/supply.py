"""What the hosts have free for a job, from the caller's word on what is in use."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial

from msgspec.structs import replace

from carto.cluster.place.roster import Roster
from carto.cluster.records import Hardware, Record
from carto.errors import BadInput, CartoError
from carto.graph.details import GpuDetails, PortDetails
from carto.host.offers.menu import Menu
from carto.host.offers.parts import Parts
from carto.host.offers.stock import Flaws, Hosts, Stock, members, union
from carto.host.plan import units
from carto.host.plan.model import InUse, Rank
from carto.host.plan.need import Need

REMEMBERED_MENUS = 256

Judged = Hardware | Record


class Supply:
    """One stock for each kind of host. It speaks in the names of the kind's first host."""

    def __init__(self, roster: Roster, need: Need, hosts: Hosts, busy: Mapping[int, InUse]) -> None:
        self._roster = roster
        self.doubtful: dict[int, str] = {}  # the hosts that lack a device which is said to be busy
        self._stocks = {
            judged: Stock(_menu(judged, need), own & hosts)
            for judged, own in roster.kinds.items()
            if own & hosts
        }
        self.stocks = list(self._stocks.values())
        self._take({host: busy[host] for host in members(hosts) if host in busy} if busy else {})
        for host in members(hosts & roster.unsound & roster.on_fabric):
            self._avoid_faulty_cables(host)
        for host in self.doubtful:
            self.stock(host).hosts &= ~(1 << host)

    def stock(self, host: int) -> Stock:
        return self._stocks[self._roster.records[host].judged]

    def unlisted(self) -> dict[Flaws, Hosts]:
        """The hosts that can take the job without an offer. Those in use may share a NIC."""
        hosts = union(stock.unlisted() for stock in self.stocks)
        used = union(stock.used for stock in self.stocks)
        found = {
            Flaws(lesser=True, unlinked=True): hosts & ~used,
            Flaws(lesser=True, unlinked=True, shared=True): hosts & used,
        }
        return found if hosts else {}

    def own_names(self, ports: Iterable[str], host: int) -> list[str]:
        record = self._roster.records[host]
        usual = _ports(record.judged)
        return [record.ports[usual.index(port)] for port in ports]

    def own_ranks(self, ranks: list[Rank], host: int) -> list[Rank]:
        record = self._roster.records[host]
        if record.ports == _ports(record.judged):
            return ranks
        return [replace(rank, nics=self.own_names(rank.nics, host)) for rank in ranks]

    def _take(self, busy: Mapping[int, InUse]) -> None:
        """Hosts with the same lists are entered together."""
        gpus: dict[tuple[Stock, Sequence[str], bool], list[int]] = defaultdict(list)
        ports: dict[tuple[Stock, Sequence[str], Sequence[str]], list[int]] = defaultdict(list)
        for host, used in busy.items():
            record = self._roster.records[host]
            stock = self._stocks[record.judged]
            if used.gpus:
                gpus[stock, used.gpus, used.nics is None].append(host)
            if used.nics:
                ports[stock, used.nics, record.ports].append(host)
            if used.cpus:
                try:
                    stock.take_cpus(used.cpus, host)
                except BadInput as error:
                    raise error.at(f"busy: {record.name}: cpus") from None
        for (_, names, with_ports), hosts in gpus.items():
            self._enter(names, hosts, _usual_gpus, partial(Stock.take_gpus, with_ports=with_ports))
        for (_, names, _), hosts in ports.items():
            self._enter(names, hosts, _usual_ports, Stock.take_ports)

    def _enter(
        self,
        names: Sequence[str],
        hosts: list[int],
        usual: Callable[[Record, Sequence[str]], Sequence[str]],
        take: Callable[[Stock, Sequence[str], Hosts], None],
    ) -> None:
        records = self._roster.records
        try:
            found = usual(records[hosts[0]], names)
            take(self.stock(hosts[0]), found, union(1 << host for host in hosts))
        except CartoError as error:
            for host in hosts:
                # A device that has just failed must not stop every placement.
                if not self._roster.unsound >> host & 1:
                    raise BadInput(f"busy: {records[host].name}: {error}") from None
                self.doubtful[host] = f"what is busy on it is unknown, as {error.cause}"

    def _avoid_faulty_cables(self, host: int) -> None:
        fabric, record = self._roster.fabric, self._roster.records[host]
        if fabric is not None and fabric.cabling.adapters:
            for cable in fabric.cables(self._roster.places[host]):
                if cable.belongs_on and cable.port and cable.port in record.ports:
                    (port,) = _usual_ports(record, [cable.port])
                    self.stock(host).avoid_port(port, 1 << host)


@lru_cache(REMEMBERED_MENUS)
def _menu(judged: Judged, need: Need) -> Menu:
    return Menu(parts_of(judged, need.network), need)


@lru_cache(REMEMBERED_MENUS // 4)
def parts_of(judged: Judged, nic_type: str | None) -> Parts:
    return Parts(judged.sample(), nic_type)


@lru_cache(REMEMBERED_MENUS)
def _ports(judged: Judged) -> tuple[str, ...]:
    return tuple(n.name for n in judged.sample().nodes() if isinstance(n.details, PortDetails))


@lru_cache(REMEMBERED_MENUS)
def _gpus(judged: Judged) -> tuple[str, ...]:
    return tuple(n.name for n in judged.sample().nodes() if isinstance(n.details, GpuDetails))


def _usual_gpus(record: Record, names: Sequence[str]) -> Sequence[str]:
    """Alike hosts differ only in their UUIDs, which have dashes."""
    found = []
    for name in names:
        if "-" not in name:
            found.append(name)
        elif name in record.uuids:
            found.append(_gpus(record.judged)[record.uuids.index(name)])
        else:
            found += (unit.name for unit in units.named(record.host(), name))
    return found


def _usual_ports(record: Record, names: Sequence[str]) -> Sequence[str]:
    """The host's graph is unpacked only for a GUID or the like."""
    own, usual, found = record.ports, _ports(record.judged), []
    for name in names:
        if name not in own:
            only_port = f"{name}:1" in own and f"{name}:2" not in own
            name = f"{name}:1" if only_port else record.host().find_node(name).name
        found.append(usual[own.index(name)] if name in own else name)
    return found
