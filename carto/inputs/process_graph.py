"""From a METIS or Matrix Market file to a graph of ranks."""

from carto.files import StrPath, decode, error_context, read_bytes
from carto.formats.ranks import matrix_market, metis
from carto.process.graph import ProcessGraph

MAX_FILE_BYTES = 512 << 20


def load_process_graph(path: StrPath) -> ProcessGraph:
    """The content tells which of the two formats it is. Vertex or row 1 is rank 0."""
    with error_context(path):
        text = decode(read_bytes(path, MAX_FILE_BYTES))
        read = matrix_market.read if matrix_market.recognises(text) else metis.read
        return read(text).build()
