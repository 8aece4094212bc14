"""carto tells what is near what: in a host, between hosts, and among MPI ranks."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from carto.errors import BadInput as BadInput
    from carto.errors import CartoError as CartoError
    from carto.errors import Infeasible as Infeasible
    from carto.errors import NotFound as NotFound
    from carto.errors import TooLarge as TooLarge
    from carto.host.host import Host as Host
    from carto.inputs.host import discover as discover
    from carto.inputs.host import load as load

# Imported on first use, so that `carto --help` loads none of them.
_EXPORTS = {
    "errors": ("BadInput", "CartoError", "Infeasible", "NotFound", "TooLarge"),
    "fabric.network": ("Fabric",),
    "fabric.torus": ("Torus",),
    "host.check": ("check",),
    "host.diff": ("diff",),
    "host.host": ("Host",),
    "host.plan": ("plan",),
    "inputs.fabric": ("load_fabric",),
    "inputs.host": ("discover", "load"),
    "mapping": ("map_ranks",),
    "process.cart": ("Cart",),
    "process.dims": ("dims_create",),
    "process.graph": ("ProcessGraph",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'carto' has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f"carto.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
