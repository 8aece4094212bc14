"""One host's best offer, for a plan beside other jobs."""

from typing import NamedTuple

from carto.errors import BadInput, NotFound
from carto.host.host import Host
from carto.host.offers.menu import Menu
from carto.host.offers.parts import Parts
from carto.host.offers.stock import Stock
from carto.host.plan.model import InUse
from carto.host.plan.need import Need


class Offered(NamedTuple):
    """What is free, in the words of `plan`."""

    gpus: tuple[str, ...]
    nics: tuple[str, ...] | None
    cpus: list[int] | None


def best_offer(
    host: Host,
    ranks: int,
    cores_per_rank: int | None,
    gpus_per_rank: int | None,
    nic_type: str | None,
    busy: InUse,
) -> Offered:
    """If the job has no offer free, all that is not in use, so that the plan can say why."""
    parts = Parts(host, nic_type)

    def stock_for(gpus: int | None) -> Stock:
        need = Need(ranks=ranks, cores_per_rank=cores_per_rank, gpus_per_rank=gpus)
        stock = Stock(Menu(parts, need), hosts=1)
        try:
            stock.take_gpus(busy.gpus, 1, with_ports=busy.nics is None)
            stock.take_ports(busy.nics or (), 1)
            stock.take_cpus(busy.cpus or "", 0)
        except (BadInput, NotFound) as error:
            raise BadInput(f"busy: {error}") from None
        return stock

    stock = stock_for(gpus_per_rank)
    if gpus_per_rank is None:
        stock = stock_for(len(stock.free(None, 0).gpus) // ranks)
    offer, _ = next(stock.best(stock.menu.offers, 1), (None, 0))
    gpus, ports, cores = stock.free(offer, 0)
    return Offered(gpus, ports or None, parts.cpus_of(cores))
