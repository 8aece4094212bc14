"""carto tells what is near what: in a host, between hosts, and among MPI ranks."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from carto.errors import BadInput, CartoError, Infeasible, NotFound, TooLarge
    from carto.host.host import Host
    from carto.inputs import discover, load

__all__ = [
    "BadInput",
    "CartoError",
    "Host",
    "Infeasible",
    "NotFound",
    "TooLarge",
    "discover",
    "load",
]

# Searched in order on first use, so that `carto --help` imports none of them.
_HOMES = ("errors", "host.host", "inputs")


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in _HOMES:
            if found := getattr(import_module(f"carto.{home}"), name, None):
                globals()[name] = found
                return found
    raise AttributeError(f"module 'carto' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
