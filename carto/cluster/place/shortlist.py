"""The hosts that a job may choose among, once health, rails, NVLink and NICs have had their say."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from carto.host.offers.menu import Offer
from carto.host.offers.stock import Flaws, Hosts, Stock, union


class Bundle(NamedTuple):
    """Offers that may go together in one job."""

    offers: dict[Stock, list[Offer]]
    mixes_rails: bool
    mixes_ranks: bool  # a local rank may have different rails on different hosts
    unlisted: Mapping[Flaws, Hosts] = {}  # those that can take the job without an offer


class Shortlist(NamedTuple):
    """A job takes all hosts that are `sure`, and the rest from the `pool`."""

    flaws: tuple[int, ...]  # how many of its hosts have each, the worst flaw first
    sure: Hosts
    pool: Hosts
    offers: dict[Stock, list[Offer]]


Grade = tuple[bool, Flaws]  # whether the host is unsound, and what is wrong with the job's share


def bundles(stocks: Sequence[Stock], count: int) -> list[Bundle]:
    """Those with the same rails, and last all offers together."""
    everything = Bundle({stock: stock.menu.offers for stock in stocks}, count > 1, count > 1)
    by_rank: dict[object, dict[Stock, list[Offer]]] = defaultdict(lambda: defaultdict(list))
    by_set: dict[object, dict[Stock, list[Offer]]] = defaultdict(lambda: defaultdict(list))
    for stock in stocks if count > 1 else ():
        for offer in stock.menu.offers:
            if offer.rails is not None:
                by_rank[offer.rails, offer.rails_by_rank][stock].append(offer)
                by_set[offer.rails][stock].append(offer)
    found = [Bundle(offers, False, False) for offers in by_rank.values()]
    if len(by_set) < len(by_rank):
        found += (Bundle(offers, False, True) for offers in by_set.values())
    return [*found, everything]


def shortlists(
    bundles: Sequence[Bundle], regions: Sequence[Hosts], count: int, unsound: Hosts
) -> list[Shortlist]:
    """Those with the fewest flaws. A job lies within one of the regions."""
    anywhere = union(regions)
    hopes = []
    for bundle in bundles:
        grades = _grades(bundle, unsound)
        if hope := _fill(bundle, grades, anywhere, count):
            hopes.append((hope, bundle, grades))
    found: list[Shortlist] = []
    for hope, bundle, grades in sorted(hopes, key=lambda one: one[0].flaws):
        if found and hope.flaws > found[0].flaws:
            break
        if not hope.sure and any((hope.pool & own).bit_count() >= count for own in regions):
            found.append(hope)
        else:
            found += filter(None, (_fill(bundle, grades, own, count) for own in regions))
        found.sort(key=lambda one: one.flaws)
    return [one for one in found if one.flaws == found[0].flaws]


def ever_wider(bundles: Sequence[Bundle], count: int, unsound: Hosts) -> list[Shortlist]:
    """Each bundle with its best hosts, then with the next best too, and so on, by their flaws."""
    found = []
    for bundle in bundles:
        pool = 0
        for (is_unsound, flaws), hosts in _grades(bundle, unsound):
            if (pool := pool | hosts).bit_count() >= count:
                found.append(
                    Shortlist(_ranked(bundle, [is_unsound, *flaws]), 0, pool, bundle.offers)
                )
    return sorted(found, key=lambda one: one.flaws)


def _ranked(bundle: Bundle, flaws: Sequence[int]) -> tuple[int, ...]:
    """Health and whole GPUs come before the rails, and those before NVLink and sharing."""
    return *flaws[:3], bundle.mixes_rails, *flaws[3:], bundle.mixes_ranks


def _grades(bundle: Bundle, unsound: Hosts) -> list[tuple[Grade, Hosts]]:
    """Each host once, with the best that it has. The best come first."""
    having: dict[Flaws, Hosts] = defaultdict(int, bundle.unlisted)
    for stock, offers in bundle.offers.items():
        for offer in offers:
            for flaws, hosts in stock.graded(offer):
                having[flaws] |= hosts
    return list(_exclusive(having, unsound))


def _exclusive(having: dict[Flaws, Hosts], unsound: Hosts) -> Iterator[tuple[Grade, Hosts]]:
    for is_unsound, left in (False, ~unsound), (True, unsound):
        for flaws in sorted(having):
            if hosts := having[flaws] & left:
                left &= ~hosts
                yield (is_unsound, flaws), hosts


def _fill(
    bundle: Bundle, grades: Sequence[tuple[Grade, Hosts]], region: Hosts, count: int
) -> Shortlist | None:
    sure, totals = 0, [0] * (1 + len(Flaws._fields))
    for (is_unsound, flaws), hosts in grades:
        taken = min((hosts & region).bit_count(), count)
        totals = [
            total + taken * flaw for total, flaw in zip(totals, (is_unsound, *flaws), strict=True)
        ]
        if taken == count:
            return Shortlist(_ranked(bundle, totals), sure, hosts & region, bundle.offers)
        sure, count = sure | hosts & region, count - taken
    return None
