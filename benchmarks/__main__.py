"""python -m benchmarks [--seed N] [NAME...]: run those named, or all but the ten-minute soak."""

import argparse
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

import benchmarks.placement
from benchmarks.measure import Figure


def sections(package, prefix=""):
    return {
        prefix + module.name.removeprefix("bench_"): f"{package.__name__}.{module.name}"
        for module in pkgutil.iter_modules(package.__path__)
        if module.name.startswith("bench_")
    }


seeded = sections(benchmarks.placement, "place-")
modules = sections(benchmarks) | seeded
parser = argparse.ArgumentParser("python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(modules))
parser.add_argument("--seed", type=int, default=1, help="draws the cases of the place- sections")
options = parser.parse_intermixed_args()
if unknown := set(options.names).difference(modules):
    parser.error(f"unknown benchmarks {sorted(unknown)}; there are {list(modules)}")
for name in options.names or [name for name in modules if name != "soak"]:
    seed = [options.seed] if name in seeded else []
    print(f"\n## {name}" + f", seed {options.seed}" * len(seed))
    print(f"\n| {' | '.join(Figure._fields)} |\n{'|---' * len(Figure._fields)}|")
    with tempfile.TemporaryDirectory() as scratch:
        for figure in import_module(modules[name]).run(Path(scratch), *seed):
            print(f"| {' | '.join(figure)} |", flush=True)
