"""The features of `scale`, on the shared machines with the most NICs, GPUs and partitions."""

from benchmarks.bench_scale import timed_features
from tests.support.shared import CORPUS, SHARED

HOSTS = {
    "AWS p5, 32 NICs": CORPUS / "hwloc-xml/nixl-aws-p5.48xl.xml",
    "16 GPUs on xGMI": CORPUS / "nccl-xml/rccl-16p1h.xml",
    "63 partitions": SHARED / "cases/mi300x-cpx.tar.xz",
}


def run(scratch):
    for name, path in HOSTS.items():
        if path.exists():
            yield from timed_features(name, path)
