"""PCIe links that carry less than they could."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import inf

from carto.graph.details import PcieLink
from carto.graph.findings import Finding, Severity
from carto.graph.model import Node, is_management, pci_details, port_details
from carto.host import idle, pcie
from carto.host.check.ports import signs_of_use
from carto.host.wiring import PhysicalLink, Wiring, link_words, model_id, pcie_end, slot_of
from carto.words import some

_PROCESSORS = ("gpu", "accelerator")
_SLACK = 1.05  # a port's rate counts framing that never crosses PCIe
_CRIPPLED = 0.2  # no board leaves a GPU less than this share of its link
_RESEAT = "Reseat the card, its riser and their cables, and check the slot's settings in the BIOS."
_QDR_GBPS = 40  # up to this, an InfiniBand rate counts 10 bits for every 8


def check_pcie(wiring: Wiring) -> Iterator[Finding]:
    for link in _carrying_jobs(wiring):
        if is_degraded(link):
            yield _trained_low(wiring, link, _severity(wiring, link))
        elif link.idles:
            yield _idle(wiring, link)
    yield from _below_peers(wiring)
    yield from _slots(wiring)


def _carrying_jobs(wiring: Wiring) -> list[PhysicalLink]:
    """Not those that lead only to management ports, or to what is reported as lost."""
    return [
        link
        for link in wiring.connections
        if any(not (is_management(d) or pci_details(d).lost) for d in wiring.devices(link.cards))
    ]


def _is_crippled(link: PhysicalLink) -> bool:
    return (link.gbps or inf) < _CRIPPLED * (link.supported_gbps or 0)


def is_degraded(link: PhysicalLink) -> bool:
    return link.is_narrow or (link.busy_speed_gts or inf) < (link.state.max_speed_gts or 0)


def _severity(wiring: Wiring, link: PhysicalLink) -> Severity:
    """An error takes a GPU or a port that it holds back."""
    gbps = link.gbps or inf
    starves_port = any(_demand(wiring, [card]) > gbps * _SLACK for card in link.cards)
    # A port that goes down no longer shows what it needs, and that must not clear the error.
    dead = (port for card in link.cards for port in wiring.cabled(card) if not port.usable)
    starves_port |= 2 * gbps < (link.supported_gbps or 0) and any(signs_of_use([p]) for p in dead)
    holds_gpu = any(card.type in _PROCESSORS for card in link.cards)
    harms = starves_port or (holds_gpu and not _may_be_by_design(wiring, link))
    if not link.both_ends:  # the slot may allow no more
        crippled = holds_gpu and _is_crippled(link)
        return (
            "warning"
            if starves_port or crippled or (holds_gpu and _has_better_twin(wiring, link))
            else "note"
        )
    return "error" if harms else "warning"


def _may_be_by_design(wiring: Wiring, link: PhysicalLink) -> bool:
    """Some boards wire only a part of each slot's lanes to the processor."""
    in_a_slot = link.upper is None or len(wiring.chain(link.upper)) == 1
    alone = len({slot_of(card) for card in link.cards}) == 1
    return in_a_slot and alone and not _is_crippled(link) and not _has_better_twin(wiring, link)


def _has_better_twin(wiring: Wiring, link: PhysicalLink) -> bool:
    models = {model_id(card) for card in link.cards if card.type in _PROCESSORS}
    paths = (wiring.paths.get(c.name, ()) for c in wiring.cards if model_id(c) in models)
    shares = (min((_share(other) for other in path), default=0) for path in paths)
    return any(share > _share(link) for share in shares)


def _share(link: PhysicalLink) -> float:
    """Of what it supports."""
    return link.gbps / link.supported_gbps if link.gbps and link.supported_gbps else 1


def _trained_low(wiring: Wiring, link: PhysicalLink, severity: Severity) -> Finding:
    state = link.state
    best = link_words(state.max_speed_gts, state.max_width)
    allowed = f"both ends allow {best}" if link.both_ends else f"its one visible end allows {best}"
    rates = f" ({link.gbps:.0f} of {link.supported_gbps:.0f} Gb/s)" if link.gbps else ""
    runs = f"runs at {link_words(state.speed_gts, state.width)}, but {allowed}{rates}"
    return _finding(
        wiring, link, severity, "pcie-narrow" if link.is_narrow else "pcie-slow", runs, fix=_RESEAT
    )


def _idle(wiring: Wiring, link: PhysicalLink) -> Finding:
    speed, best = link.state.speed_gts or 0, link.state.max_speed_gts or 0
    runs = f"runs at {link_words(speed, link.state.width)} of {link_words(best, link.busy_width)}"
    if speed <= idle.MAX_SPEED_GTS or speed == best:
        return _finding(wiring, link, "note", "gpu-idle", f"{runs}, as is usual for an idle GPU")
    doubt = f"{runs}; unless the GPU is saving power, it has trained low: check again under load"
    return _finding(wiring, link, "warning", "pcie-slow", doubt)


def _below_peers(wiring: Wiring) -> Iterator[Finding]:
    """Where a file does not say what a link supports, links to the same hardware do."""
    twins: dict[object, list[PhysicalLink]] = defaultdict(list)
    for link in _carrying_jobs(wiring):
        if link.gbps and not (link.state.max_width or link.may_be_idle):
            below = tuple((card.type, model_id(card)) for card in link.cards)
            depth = len(wiring.chain(link.lower))
            twins[model_id(link.lower), depth, below].append(link)
    for links in twins.values():
        usual, count = Counter(link.gbps or 0 for link in links).most_common(1)[0]
        for link in links if 2 * count > len(links) else ():
            if (link.gbps or 0) * _SLACK < usual:
                text = f"runs at {link.gbps:.0f} Gb/s, but {count} like it at {usual:.0f} Gb/s"
                yield _finding(wiring, link, "warning", "pcie-below-peers", text)


def _slots(wiring: Wiring) -> Iterator[Finding]:
    """Cards that could use more than the path to them allows even when it is intact."""
    limited: dict[int, tuple[PhysicalLink, list[Node]]] = {}
    for name, path in wiring.paths.items():
        if name not in wiring.coherent and (known := [k for k in path if k.supported_gbps]):
            tightest = min(known, key=lambda link: link.supported_gbps or inf)
            limited.setdefault(id(tightest), (tightest, []))[1].append(wiring.nodes[name])
    for link, cards in limited.values():
        yield from _limited_by(wiring, link, cards)


def _limited_by(wiring: Wiring, link: PhysicalLink, cards: list[Node]) -> Iterator[Finding]:
    """`link` is the narrowest on the path of each of these cards."""
    gbps, words = link.supported_gbps or inf, link_words(*pcie.at_most(link.state))
    allows = f"allows {gbps:.0f} Gb/s" + (f" ({words})" if words else "")
    if starved := [card for card in cards if _demand(wiring, [card], one=True) > gbps * _SLACK]:
        text = f"{allows}, but a port runs at {_demand(wiring, starved, one=True):g} Gb/s"
        # Between a GPU and a port on the same switch, traffic does not cross the uplink.
        bypassed = any(card.type in _PROCESSORS for card in link.cards)
        bypassed |= wiring.host.has_warning("unknown-data-direct")
        severity: Severity = "note" if bypassed else "warning"
        yield _finding(wiring, link, severity, "nic-faster-than-slot", text, starved)
    elif link.lower in cards and (demand := _demand(wiring, cards)) > gbps * _SLACK:
        text = f"{allows}, but the card's ports together run at {demand:g} Gb/s"
        yield _finding(wiring, link, "note", "nic-faster-than-slot", text, cards)
    elif held := [c for c in cards if c.type in (*_PROCESSORS, "nvme") and _best(c) > gbps]:
        end = pcie_end(held[0]) or PcieLink()
        text = f"{allows}, but the card supports {link_words(end.max_speed_gts, end.max_width)}"
        yield _finding(wiring, link, "note", "pcie-slot-limit", text, held)


def _best(card: Node) -> float:
    end = pcie_end(card) or PcieLink()
    return pcie.bandwidth_gbps(end.max_speed_gts, end.max_width) or 0


def _demand(wiring: Wiring, cards: list[Node], *, one: bool = False) -> float:
    """What these functions' working ports need of PCIe: all of them, or the fastest `one`."""
    rates = []
    for port in (port for card in cards for port in wiring.cabled(card) if port.usable):
        details = port_details(port)
        ways = 1 + len(details.same_cable) + bool(details.data_direct)
        gbps = 0 if is_management(port) else details.speed_gbps or 0
        gbps *= 0.8 if port.type == "infiniband" and gbps <= _QDR_GBPS else 1
        rates.append(gbps / ways)
    return max(rates, default=0) if one else sum(rates)


def _finding(
    wiring: Wiring,
    link: PhysicalLink,
    severity: Severity,
    code: str,
    text: str,
    cards: list[Node] | None = None,
    fix: str | None = None,
) -> Finding:
    names = [device.name for device in wiring.devices(cards or link.cards)]
    address = link.lower.pci or link.lower.name
    if link.lower in link.cards:
        message = f"the PCIe link of {some(names)} at {address} {text}"
        return Finding(severity, code, names[0], message, tuple(names), fix)
    message = f"the uplink of PCIe switch {address} {text}; it carries {some(names, 8)}"
    return Finding(severity, code, link.lower.name, message, tuple(names), fix)
