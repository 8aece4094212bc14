"""Host commands as whole processes, against a Python that imports only click and msgspec.

Each machine of ../shared gets every third command, and the README's server gets all. The times are
CPU times, which other load disturbs least, with bytecode cached as an install has it.
"""

import os
import resource
import statistics
import subprocess
import sys
from collections import defaultdict

import carto
from benchmarks.bench_discovery import unpacked
from benchmarks.measure import CARTO, Figure, ms
from tests.support.shared import CORPUS, EXAMPLES, SHARED

BARE = (sys.executable, "-c", "import click, msgspec")
KINDS = {
    "carto files": CORPUS.glob("cartofile/*"),
    "NCCL XML": [*CORPUS.glob("nccl-xml/*"), *SHARED.glob("cases/*.xml")],
    "hwloc XML": CORPUS.glob("hwloc-xml/*"),
    "tar archives": [*CORPUS.glob("sysfs/*"), *SHARED.glob("cases/*.tar.*")],
}


def commands(path):
    """The arguments of each command; nothing for a file that holds no single machine."""
    try:
        host = carto.load(path)
    except carto.BadInput:
        return []
    names = [node.name for node in host.nodes()]
    start = (host.nodes("gpu") or host.nodes())[0].name
    asked = [
        *(["show"], ["find"], ["distance", start, names[-1]], ["distances", start]),
        *(["nearest", start, "-t", "nic"], ["matrix"], ["plan", "2"], ["check"], ["export"]),
    ]
    return [[*words, "-i", path] for words in asked] + [["diff", path, path]]


def cpu_seconds(arguments, environment):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(arguments, capture_output=True, env=environment, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode in (0, 1, 3), done.stderr
    assert b"Traceback" not in done.stderr, done.stderr
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def timed(words, environment, repeats):
    """How many times as long as the bare start it takes, its seconds, and those of that start."""
    runs = [
        (cpu_seconds([CARTO, *words], environment), cpu_seconds(BARE, environment))
        for _ in range(repeats)
    ]
    ours, bare = map(statistics.median, zip(*runs, strict=True))
    return ours / bare, ours, bare


def figure(what, ratio, ours, bare):
    return Figure(what, ms(ours), f"bare start {ms(bare)}", f"{ratio:.2f}x as long", "1.5x at most")


def run(scratch):
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(scratch), "PYTHONDONTWRITEBYTECODE": ""}
    for words in commands(EXAMPLES / "server.json"):
        cpu_seconds([CARTO, *words], environment)
        yield figure(f"server.json: `{words[0]}`", *timed(words, environment, 5))
    folders = [unpacked(path, scratch) for path in KINDS["tar archives"]]
    for kind, paths in (KINDS | {"unpacked archives": folders}).items():
        results = defaultdict(list)
        cases = [w for n, p in enumerate(sorted(paths)) for w in commands(p)[n % 3 :: 3]]
        for words in cases:
            results[words[0] == "diff"].append((*timed(words, environment, 1), words))
        for is_diff, found in sorted(results.items()):
            what = f"{kind}, {'`diff`' if is_diff else 'one machine'}"
            found.sort(key=lambda result: result[0])
            within = sum(ratio <= 1.5 for ratio, *_ in found)
            middle = found[len(found) // 2][:3]
            yield figure(f"{what}: median of {len(found)}, {within} within the goal", *middle)
            # A single run is often slow by chance, so the slowest are timed again.
            again = [(*timed(words, environment, 3), words) for *_, words in found[-3:]]
            *worst, words = max(again, key=lambda result: result[0])
            yield figure(f"  worst: `{words[0]}` on {words[-1].name}", *worst)
