"""From a METIS or Matrix Market file, or Open MPI's monitoring output, to a graph of ranks."""

import os
import re
from collections import defaultdict

from carto.errors import BadInput
from carto.files import StrPath, decode, error_context, read_bytes
from carto.formats.ranks import dense_matrix, matrix_market, metis, monitoring
from carto.process.graph import ProcessGraph, ProcessGraphSpec
from carto.words import some

MAX_FILE_BYTES = 512 << 20

_RANK_FILE = re.compile(r"(.*)\.(0|[1-9][0-9]{0,8})\.prof")
_ALL_TRAFFIC = re.compile(r"(?<=_size_)all(?=\.mat$)|(?<=monitoring_)all(?=_size\.mat$)")


def load_process_graph(path: StrPath) -> ProcessGraph:
    """A file's content tells its format. Open MPI's files also go by their folder or prefix."""
    path = os.fspath(path)
    with error_context(path):
        if os.path.isdir(path):
            return _read_run(path, _only_run(path)).build()
        folder, prefix = os.path.split(re.sub(r"\.?(\*(\.prof)?)?$", "", path))
        if not os.path.exists(path) and os.path.isdir(folder or ".") and prefix in _runs(folder):
            return _read_run(folder, prefix).build()
        return _read_file(path).build()


def _read_file(path: str) -> ProcessGraphSpec:
    text = _text(path)
    if matrix_market.recognises(text):
        return matrix_market.read(text)
    if dense_matrix.recognises(text):
        # Open MPI's sum has the collectives twice: as they were called, and as their messages.
        twice = _ALL_TRAFFIC.sub("coll", path)
        with error_context(os.path.basename(twice)):
            less = (
                dense_matrix.parse(_text(twice)) if twice != path and os.path.exists(twice) else []
            )
        return dense_matrix.read(text, less)
    if not monitoring.recognises(text):
        return metis.read(text)
    (run := monitoring.Monitored()).add_all(text)
    return run.graph()


def _read_run(folder: str, prefix: str) -> ProcessGraphSpec:
    run, ranks = monitoring.Monitored(), _runs(folder)[prefix]
    for rank in sorted(ranks):
        with error_context(name := f"{prefix}.{rank}.prof"):
            run.add_file(_text(os.path.join(folder, name)), rank)
    if lost := [f"{prefix}.{rank}.prof" for rank in range(run.size) if rank not in ranks]:
        raise BadInput(
            f"the run had {run.size:,} ranks, but there is no {some(lost)}",
            advice="each rank writes its file on its own host",
        )
    return run.graph()


def _only_run(folder: str) -> str:
    if len(prefixes := sorted(_runs(folder))) > 1:
        cause = f"the folder holds several runs, with the prefixes {some(prefixes)}"
        raise BadInput(cause, advice=f"name one, as in {os.path.join(folder, prefixes[0])}")
    if not prefixes:
        raise BadInput("the folder has no file of Open MPI's monitoring, such as app.0.prof")
    return prefixes[0]


def _runs(folder: str) -> dict[str, set[int]]:
    """The ranks that have a file, by prefix."""
    runs = defaultdict(set)
    for found in filter(None, map(_RANK_FILE.fullmatch, os.listdir(folder or "."))):
        runs[found[1]].add(int(found[2]))
    return runs


def _text(path: str) -> str:
    return decode(read_bytes(path, MAX_FILE_BYTES))
