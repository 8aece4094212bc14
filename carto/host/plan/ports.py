"""The network ports worth giving to ranks: meant for jobs, usable, fast, and each only once."""

from collections.abc import Collection, Sequence

from carto.errors import BadInput, Infeasible, quoted
from carto.graph.model import Node, is_management, port_details, trouble
from carto.host import networks
from carto.host.host import Host
from carto.words import Words, some, split_commas

NIC_TYPES = ("nic", "infiniband", "rdma", "ethernet")

_ROLES = ("compute", None, "frontend")  # in the order in which a plan turns to them


def choose_ports(host: Host, nic_type: Words, free: Collection[str] | None = None) -> list[Node]:
    """Without `nic_type` they are all of one type, so that every rank can reach every other."""
    words = _words(nic_type)
    usable = [port for port in _offered(host, words) if port.usable and _is_free(port, free)]
    if words and not usable:
        whose = "this host has" if free is None else "the job may open"
        raise Infeasible(f"{whose} no usable port of type {','.join(words)}")
    ports = networks.distinct(_fit_for_use(usable))
    role = min((port_details(port).role for port in ports), key=_ROLES.index, default=None)
    ports = [port for port in ports if port_details(port).role == role]
    if best := networks.best(map(networks.flow_rate, ports)):
        ports = _visible(_fast(ports, best))
    if not words:
        ports = networks.main_network(ports)
    # A slot only bounds its port's speed, so slots are compared last and within one network.
    return _visible(_fast(ports, best or networks.best(map(networks.max_speed, ports)) or 0))


def free_ports(host: Host, given: Words) -> set[str] | None:
    if given is None:
        return None
    named = {name: host.find_node(name) for name in split_commas(given)}
    if others := [name for name, node in named.items() if node.type not in networks.WORTH]:
        raise BadInput(f"nics: {quoted(others[0])} is not a port")
    return {node.name for node in named.values()}


def fallback_note(
    host: Host, nic_type: Words, free: Collection[str] | None, given: Sequence[Node]
) -> list[str]:
    """Says so if ranks got less than the compute network, and why."""
    offered = _offered(host, _words(nic_type))
    compute = networks.distinct([p for p in offered if port_details(p).role == "compute"])
    types = {port.type for port in compute}
    lesser = [p for p in given if port_details(p).role != "compute" or p.type not in types]
    rates = some([_with_rate(port) for port in lesser])
    if given and not lesser:
        return []
    if compute:
        causes = some([f"{port.name} {_cause(port, free)}" for port in compute])
        instead = f"ranks fall back to {rates}" if given else "ranks get no port"
        return [f"{instead}, as the compute network is out of reach: {causes}"]
    if not split_commas(nic_type) and any(port_details(p).role == "frontend" for p in lesser):
        return [f"ranks fall back to the frontend's {rates}, as this host shows no compute port"]
    return []


def kernel_name(port: Node) -> str | None:
    """None for a card whose port is not visible."""
    return None if port.name == port.pci else port.name.removeprefix(f"{port.type}:")


def has_address(port: Node) -> bool:
    """False for an Ethernet or RoCE port that is known to have no routable address."""
    details = port_details(port)
    if port.type != "ethernet" or details.addresses is None:
        return details.routable is not False
    return networks.any_routable(details.addresses)


def _fit_for_use(usable: list[Node]) -> list[Node]:
    """RDMA in software is slower than the sockets under it, so it is the last resort."""
    ports = [port for port in usable if not port_details(port).software] or usable
    return [port for port in ports if has_address(port) or port_details(port).vlans] or ports


def _words(nic_type: Words) -> list[str]:
    words = [word.lower() for word in split_commas(nic_type)]
    for word in words:
        if word not in NIC_TYPES:
            raise BadInput(f"nic_type: {quoted(word)} is not one of {', '.join(NIC_TYPES)}")
    return words


def _offered(host: Host, words: Sequence[str]) -> list[Node]:
    return [port for port in host.nodes(",".join(words) or "nic") if not is_management(port)]


def _is_free(port: Node, free: Collection[str] | None) -> bool:
    return free is None or port.name in free


def _cause(port: Node, free: Collection[str] | None) -> str:
    if not port.usable:
        return f"is {trouble(port)}"
    return "has no address" if _is_free(port, free) else "is not open to this job"


def _with_rate(port: Node) -> str:
    gbps = networks.speed(port)
    return f"{port.name} ({gbps:g} Gb/s)" if gbps else port.name


def _fast(ports: Sequence[Node], best: float) -> list[Node]:
    return [port for port in ports if networks.reaches_half(networks.max_speed(port), best)]


def _visible(ports: list[Node]) -> list[Node]:
    """A card that shows no port may have no driver, so it is the last resort."""
    return [port for port in ports if kernel_name(port)] or ports
