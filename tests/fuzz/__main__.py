"""Fuzz one parser: python -m tests.fuzz hwloc -max_total_time=120 [FOLDER OF MORE SEEDS]

targets.py names the parsers, and other options are libFuzzer's. An input that crashes is saved
once for each place that it crashes in, and the run goes on. A hang or a blow-up ends it.
"""

import sys
import tempfile
import traceback
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["carto"]):
    import carto
    from tests.fuzz.targets import TARGETS, mutate

    target, seeds = TARGETS[sys.argv[1]]
    target(seeds[0])  # carto imports much only on first use

folder = Path(tempfile.mkdtemp(prefix=f"carto-fuzz-{sys.argv[1]}-"))
places = set()


def run(data):
    try:
        target(data)
    except carto.CartoError:
        pass
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if (place := (frame.filename, frame.lineno, str(error)[-20:])) not in places:
            places.add(place)
            (saved := folder / f"crash-{len(places)}").write_bytes(data)
            print(f"CRASH {saved}", *traceback.format_exception(error, limit=-4), file=sys.stderr)


def mutator(data, size, seed):
    random = Random(seed)
    if random.random() < 0.3:
        return atheris.Mutate(data, size)
    for _ in range(random.choice([1, 1, 3, 10])):
        data = mutate(data, random)
    return data[:size]


(corpus := folder / "corpus").mkdir()
for number, seed in enumerate(seeds):
    (corpus / f"seed{number}").write_bytes(seed)
options = ["-timeout=10", "-max_len=40000", "-len_control=0", f"-artifact_prefix={folder}/"]
atheris.Setup([sys.argv[0], *options, str(corpus), *sys.argv[2:]], run, custom_mutator=mutator)
atheris.Fuzz()
