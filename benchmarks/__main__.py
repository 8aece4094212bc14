"""python -m benchmarks [NAME...]: run those named, or all but the ten-minute soak."""

import pkgutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks.measure import Figure

found = pkgutil.iter_modules(benchmarks.__path__)
names = [module.name.removeprefix("bench_") for module in found if module.name.startswith("bench_")]
if unknown := set(sys.argv[1:]).difference(names):
    sys.exit(f"unknown benchmarks {sorted(unknown)}; there are {names}")
for name in sys.argv[1:] or [name for name in names if name != "soak"]:
    print(f"\n## {name}\n\n| {' | '.join(Figure._fields)} |\n{'|---' * len(Figure._fields)}|")
    with tempfile.TemporaryDirectory() as scratch:
        for figure in import_module(f"benchmarks.bench_{name}").run(Path(scratch)):
            print(f"| {' | '.join(figure)} |", flush=True)
