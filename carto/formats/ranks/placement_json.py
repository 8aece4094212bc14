"""The JSON answer of `place`, read back on the hosts that it names."""

import msgspec

from carto.cluster.place.model import JobPlacement, PlacedHost
from carto.errors import BadInput, quoted
from carto.files import StrPath, decode, error_context, read_bytes

_MAX_BYTES = 256 << 20


def load(path: StrPath) -> JobPlacement:
    with error_context(path):
        return read(decode(read_bytes(path, _MAX_BYTES)))


def read(text: str) -> JobPlacement:
    try:
        placement = msgspec.json.decode(text, type=JobPlacement, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(
            f"this is not a placement as `carto cluster place --json` writes it: {str(error)[:200]}"
        ) from None
    if not (placement.hosts and placement.hosts[0].ranks):
        raise BadInput("the placement has no ranks")
    numbers, names = list(range(len(placement.hosts[0].ranks))), set[str]()
    for host in placement.hosts:
        _check(host, numbers, names)
        names.add(host.name.lower())
    return placement


def _check(host: PlacedHost, numbers: list[int], earlier: set[str]) -> None:
    if not (host.name and host.name.isprintable()):
        raise BadInput(f"{quoted(host.name)} is not the name of a host")
    if host.name.lower() in earlier:
        raise BadInput(f"the host {quoted(host.name)} is there twice")
    if [rank.rank for rank in host.ranks] != numbers:
        raise BadInput(
            f"the host {quoted(host.name)} does not have the local ranks 0 to {numbers[-1]} "
            "in order, as every host must"
        )
    if len({len(rank.gpus) for rank in host.ranks}) > 1:
        raise BadInput(f"the ranks of {quoted(host.name)} have unequal numbers of GPUs")
