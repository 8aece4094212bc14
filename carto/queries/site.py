"""What a query is asked about."""

from msgspec import Struct

from carto.errors import Infeasible
from carto.host.host import Host
from carto.probes.live.processor import Processor


class Site(Struct, frozen=True, kw_only=True):
    """One moment's view. A server replaces it whole, so no query sees a half-built graph."""

    loaded_host: Host | None = None
    live: bool = False  # the host is the machine that carto runs on
    generation: int = 1
    processor: Processor | None = None

    @property
    def host(self) -> Host:
        if self.loaded_host is None:
            raise Infeasible("no host graph is loaded")
        return self.loaded_host


class Origin(Struct, frozen=True, kw_only=True):
    """Where a Site comes from: the options that say what to read."""

    input: str | None = None
    root: str | None = None

    def read_host(self) -> Host:
        from carto import inputs

        return inputs.discover(self.root) if self.input is None else inputs.load(self.input)

    def read(self) -> Site:
        return Site(loaded_host=self.read_host(), live=self.input is None)
