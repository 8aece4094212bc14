"""The machine that carto runs on."""

import errno
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeVar

import msgspec

from carto.errors import BadInput
from carto.files import StrPath
from carto.probes.addresses import ADDRESSES, Addresses
from carto.probes.live.lldpd import LldpAnswer, ask_lldpd
from carto.probes.lldp import LLDP_FAILURE, NEIGHBORS
from carto.probes.nvidia import NVML, NvmlGpu, SilentGpus
from carto.probes.scan import HOSTNAME
from carto.probes.source.base import LIBRARIES, MAX_FILE_BYTES
from carto.probes.source.deadline import Deadline
from carto.probes.source.directory import DirectorySource
from carto.probes.system import KERNEL

T = TypeVar("T")

CONTAINER_ROOT = "/host"
NVML_TIMEOUT_S = 15  # without persistence mode, the driver first wakes each GPU


class LiveSource(DirectorySource):
    """Shows what psutil, NVML and lldpd tell as files too, so that a capture records it."""

    def file_bytes(self, path: str, may_stall: bool, size: int = MAX_FILE_BYTES) -> bytes:
        folder, _, name = path.rpartition("/")
        if (reported := self._reported(folder)) is not None:
            if name not in reported:
                raise OSError(errno.ENOENT, "not reported")
            return msgspec.json.encode(reported[name])
        if path == LLDP_FAILURE and self._lldp.failure:
            return self._lldp.failure.encode()
        try:
            return super().file_bytes(path, may_stall, size)
        except OSError:
            if path not in (HOSTNAME, KERNEL):
                raise
            return os.fsencode(os.uname().nodename if path == HOSTNAME else os.uname().release)

    def folder_names(self, path: str) -> list[str]:
        reported = self._reported(path)
        return super().folder_names(path) if reported is None else list(reported)

    def link_target(self, path: str) -> str | None:
        return None if path == LIBRARIES else super().link_target(path)

    def _reported(self, folder: str) -> Mapping[str, object] | None:
        """The files of a made-up folder."""
        if folder == ADDRESSES:
            return self._addresses
        if folder == NEIGHBORS:
            return self._lldp.senders
        return self._gpus if folder == NVML else None

    @cached_property
    def _lldp(self) -> LldpAnswer:
        return ask_lldpd(self._root)

    @cached_property
    def _addresses(self) -> dict[str, Addresses]:
        from carto.probes.live.interfaces import read_addresses

        return read_addresses()

    @cached_property
    def _gpus(self) -> dict[str, NvmlGpu | SilentGpus]:
        from carto.probes.live.nvml import read_gpus

        return Deadline(NVML_TIMEOUT_S).call(read_gpus)


def read_live(root: StrPath | None, read: Callable[[LiveSource], T]) -> T:
    """What `read` makes of the machine. If a driver stalls, it is called a second time."""
    folder, deadline = live_root(root), Deadline()
    return deadline.watch(lambda: read(LiveSource(folder, deadline)))


def live_root(root: StrPath | None) -> str:
    if root is None:
        return CONTAINER_ROOT if os.path.isdir(f"{CONTAINER_ROOT}/sys/devices") else "/"
    if not os.path.isdir(os.path.join(root, "sys/devices")):
        raise BadInput(f"{os.fspath(root)}: no sys/devices here; give the folder that holds sys/")
    return os.fspath(root)
