"""Plans for this very process, within the memory, GPUs and ports that it may use."""

import os
from collections.abc import Mapping

from msgspec.structs import replace

from carto.host.plan.model import Plan
from carto.probes.live.confinement import Confinement
from carto.probes.live.open_ports import open_ports
from carto.probes.live.visible_gpus import VisibleGpus
from carto.queries.plan import Job, plan
from carto.queries.snapshot import Snapshot, Sources


class Here:
    """`gpus` is None if the job wants no GPU, so that it does not matter which are visible."""

    def __init__(
        self,
        snapshot: Snapshot,
        sources: Sources,
        job: Job,
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        self._snapshot = snapshot
        self._saved = sources.input or sources.root
        self.gpus: VisibleGpus | None = None
        if job.gpus_per_rank != 0:
            self.gpus = VisibleGpus(snapshot.host, environment, saved=bool(self._saved))

    def plan(self, job: Job) -> Plan:
        """Its selectors name the GPUs as this process must."""
        job = replace(job, memory=job.memory or Confinement().memory())
        if job.nics is None:
            job = replace(job, nics=self.open_ports())
        if self.gpus and job.gpus is None:
            job = replace(job, gpus=self.gpus.names())
        answer = plan.answer(self._snapshot, job)
        known = self.gpus.devices(job.gpu_ids) if self.gpus else {}
        devices = {
            name: known.get(name, replace(device, selector=None))
            if device.type == "gpu"
            else device
            for name, device in answer.devices.items()
        }
        return replace(answer, devices=devices)

    def open_ports(self) -> list[str] | None:
        """A saved machine goes by its own dev/ if it has one, and else by this machine's."""
        if not self._saved:
            return open_ports(self._snapshot.host, None)
        folders = (root for root in ("/", self._saved) if os.path.isdir(f"{root}/dev/infiniband"))
        root = next(folders, None)
        return open_ports(self._snapshot.host, root) if root else None
