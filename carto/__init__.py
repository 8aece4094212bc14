"""carto tells what is near what: in a host, between hosts, and among MPI ranks."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from carto.cluster.cluster import Cluster as Cluster
    from carto.cluster.neighbors import fabric_of as fabric_of
    from carto.errors import BadInput as BadInput
    from carto.errors import CartoError as CartoError
    from carto.errors import Infeasible as Infeasible
    from carto.errors import NotFound as NotFound
    from carto.errors import TooLarge as TooLarge
    from carto.fabric.fabric import Fabric as Fabric
    from carto.host.check import check as check
    from carto.host.check import health as health
    from carto.host.diff import diff as diff
    from carto.host.host import Host as Host
    from carto.host.plan import plan as plan
    from carto.inputs.cluster import load_cluster as load_cluster
    from carto.inputs.fabric import load_fabric as load_fabric
    from carto.inputs.host import discover as discover
    from carto.inputs.host import load as load
    from carto.mapping import map_ranks as map_ranks
    from carto.mpi import create_cart as create_cart
    from carto.process.cart import Cart as Cart
    from carto.process.dims import dims_create as dims_create
    from carto.process.graph import ProcessGraph as ProcessGraph
    from carto.process.torus import Torus as Torus
    from carto.queries.bind import bind as bind

# Imported on first use, so that `carto --help` loads none of them.
_EXPORTS = {
    "cluster.cluster": ("Cluster",),
    "cluster.neighbors": ("fabric_of",),
    "errors": ("BadInput", "CartoError", "Infeasible", "NotFound", "TooLarge"),
    "fabric.fabric": ("Fabric",),
    "host.check": ("check", "health"),
    "host.diff": ("diff",),
    "host.host": ("Host",),
    "host.plan": ("plan",),
    "inputs.cluster": ("load_cluster",),
    "inputs.fabric": ("load_fabric",),
    "inputs.host": ("discover", "load"),
    "mapping": ("map_ranks",),
    "mpi": ("create_cart",),
    "process.cart": ("Cart",),
    "process.dims": ("dims_create",),
    "process.graph": ("ProcessGraph",),
    "process.torus": ("Torus",),
    "queries.bind": ("bind",),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'carto' has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f"carto.{_MODULE_OF[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
