"""What a pod needs of a host: its annotation, completed by the GPUs that it requests."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from carto.cluster.fit import Need, Requirement
from carto.cluster.pods import GpuRequest
from carto.errors import BadInput
from carto.graph.model import gpu_details
from carto.host.host import Host


def pod_need(annotation: str, gpus: GpuRequest) -> Requirement:
    """BadInput says what is wrong with the annotation."""
    try:
        need = msgspec.json.decode(annotation or "{}", type=Need, strict=False)
    except msgspec.ValidationError as error:
        fields = ", ".join(Need.__struct_fields__)
        raise BadInput(f"{str(error)[:200]}; its fields are {fields}") from None
    except (msgspec.DecodeError, RecursionError):
        raise BadInput('it must be JSON, such as {"gpus_per_rank": 1}') from None
    found = PodNeed(need, gpus) if need.gpus_per_rank is None else need
    found.check()
    return found


class PodNeed(Struct, frozen=True):
    """A need without `gpus_per_rank`. Where the count is unknown, it asks for the least."""

    need: Need
    gpus: GpuRequest

    def check(self) -> None:
        if not self.gpus.possible:
            self.need.check()

    def shortfall(self, host: Host) -> str:
        need, gpus = self.need, self.gpus
        if not gpus.possible:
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
