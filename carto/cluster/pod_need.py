"""What a pod needs of a host: its annotation, completed by the GPUs that it requests."""

from msgspec import Struct
from msgspec.structs import replace

from carto.cluster.annotation import read_annotation
from carto.cluster.fit import Requirement
from carto.cluster.pods import GpuRequest
from carto.graph.model import gpu_details
from carto.host.host import Host
from carto.host.plan.faults import touches
from carto.host.plan.need import TOUCHED, Need
from carto.host.plan.units import processors


def pod_need(annotation: str, gpus: GpuRequest) -> Requirement:
    """BadInput says what is wrong with the annotation."""
    need, _ = read_annotation(annotation)
    found = PodNeed(need, gpus)
    found.check()
    return found


class PodNeed(Struct, frozen=True):
    """Where the count of GPUs is unknown, it asks for the least."""

    need: Need
    gpus: GpuRequest

    def check(self) -> None:
        if not self.gpus.possible or self.need.gpus_per_rank is not None:
            self.need.check()

    def uses_every_rail(self, gpus: int) -> bool:
        return self.need.uses_every_rail(gpus - self.gpus.whole * (not self.need.gpus))

    def shortfall(self, host: Host) -> str:
        """The kubelet picks the GPUs, so the pod may get any that is not lost."""
        wants_gpus = self.need.gpus_per_rank or self.gpus.whole or self.gpus.shares
        offered = [gpu.name for gpu in processors(host) if gpu.usable]
        return TOUCHED if wants_gpus and touches(host, offered) else self._lack(host)

    def _lack(self, host: Host) -> str:
        need, gpus = self.need, self.gpus
        if not gpus.possible or need.gpus_per_rank is not None:
            return need.shortfall(host)
        if gpus.whole + gpus.shares == 1:
            return self._with_gpus(host, 1)
        if gpus.whole and not _partitioned(host):
            return self._with_gpus(host, gpus.whole)
        if gpus.whole or gpus.shares or need.cpu_class or need.gpu_class:
            return self._with_gpus(host, 1) or self._gpu_pair(host)
        # A claim may as well be for a network card, so the host must fail both readings.
        without_gpus = need.shortfall(host)
        if without_gpus and host.nodes("gpu"):
            return self._with_gpus(host, 1)
        return without_gpus

    def _with_gpus(self, host: Host, count: int) -> str:
        need = self.need
        if count >= need.ranks:
            return replace(need, gpus_per_rank=count // need.ranks).shortfall(host)
        # The ranks share the GPUs, so their cores are counted apart.
        cores = Need(ranks=need.ranks, cores_per_rank=need.cores_per_rank)
        return cores.shortfall(host) or replace(need, ranks=count, gpus_per_rank=1).shortfall(host)

    def _gpu_pair(self, host: Host) -> str:
        """A class among GPUs means that the pod expects several, so some two must have it."""
        if self.need.gpu_class is None or len(host.nodes("gpu")) < 2:
            return ""
        if lack := Need(gpus_per_rank=2, gpu_class=self.need.gpu_class).shortfall(host):
            return f"{lack}; if a rank has only one GPU, set gpus_per_rank"
        return ""


def _partitioned(host: Host) -> bool:
    """On such a host, the device plugins give out partitions under the name of whole GPUs."""
    gpus = host.nodes("gpu")
    return bool(gpus) and all(gpu_details(gpu).partitions for gpu in gpus)
