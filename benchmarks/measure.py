"""Timing, shared by the benchmarks."""

import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

CARTO = str(Path(sys.executable).with_name("carto"))


class Figure(NamedTuple):
    """One row of the report."""

    what: str
    carto: str
    peer: str = ""
    result: str = ""
    goal: str = ""


def medians(*functions, repeats=15):
    """Median seconds of each function, taking turns so that all meet the same noise."""
    times = [[] for _ in functions]
    for _ in range(repeats):
        for function, taken in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def command(*arguments, **options):
    """A function that runs a whole process."""
    arguments = list(map(str, arguments))
    return lambda: subprocess.run(arguments, stdout=subprocess.DEVNULL, check=True, **options)


def ms(seconds):
    return f"{seconds * 1000:,.{2 if seconds < 0.001 else 1 if seconds < 0.1 else 0}f} ms"
