import numpy
import pytest
import scipy.io
import scipy.sparse

import carto
from carto.formats.ranks import rank_order
from carto.inputs.process_graph import load_process_graph
from carto.mapping import Mapping

BANNER = "%%MatrixMarket matrix "
PATH = carto.ProcessGraph([1, 3, 4], [1, 0, 2, 1])
WEIGHTED = carto.ProcessGraph([1, 3, 4], [1, 0, 2, 1], [5, 5, 7, 7])


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "graph").write_bytes(text.encode())
        return load_process_graph(tmp_path / "graph")

    return load


@pytest.mark.parametrize(
    ("text", "graph"),
    [
        ("3 2\n2\n1 3\n2", PATH),
        ("\ufeff\r\n% note\r\n 3\t2 0\r\n\r\n2 \r\n% more\r\n1  3\r\n\r\n2\r\n\r\n", PATH),
        ("3 2 1\n2 5\n1 5 3 7\n2 7\n", WEIGHTED),
        ("3 2 111 2\n9 9 9 2 5\n9 9 9 1 5 3 7\n9 9 9 2 7\n", WEIGHTED),
        ("3 2 10\n9 2\n9 1 3\n9 2\n", PATH),
        ("4 1\n3\n\n1\n\n\n", carto.ProcessGraph([1, 1, 2, 2], [2, 0])),
        (BANNER + "coordinate pattern symmetric\n% note\n\n3 3 3\n2 1\n2 2\n3 2\n", PATH),
        (BANNER.upper() + "COORDINATE real SKEW-SYMMETRIC\r3 3 2\r2 1 -5\r3 2 7e0", WEIGHTED),
        (BANNER + "coordinate complex hermitian\n3 3 2\n2 1 3 -4\n3 2 0 7\n", WEIGHTED),
        (BANNER + "array integer symmetric\n3 3\n1\n5\n0\n1\n7\n1\n", WEIGHTED),
        (BANNER + "array real general\n2 2\n0\n3\n0\n0\n", carto.ProcessGraph([0, 1], [0], [3])),
    ],
)
def test_graph_files(load, text, graph):
    assert load(text) == graph


@pytest.mark.parametrize("layout", [numpy.array, scipy.sparse.coo_array])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "i1", "i4", "i8", "f4", "f8", "c16"])
@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_what_scipy_writes(tmp_path, layout, dtype, symmetry):
    matrix = layout(numpy.array([[1, 5, 0], [5, 0, 7], [0, 7, 0]], dtype))
    scipy.io.mmwrite(tmp_path / "graph.mtx", matrix, comment="two\nlines", symmetry=symmetry)
    assert load_process_graph(tmp_path / "graph.mtx") == WEIGHTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1: '' is neither"),
        ("3 2\n2\n1 3\n", "3 vertices, but 2 lines|need 4 neighbours"),
        ("3 2\n2\n1 3\n2\n1\n", "3 vertices, but 4 lines"),
        ("3 2\n1\n0 2\n1\n", r"line 3: a neighbour is outside 1\.\.3"),
        ("3 2\n2\n1 x\n2\n", "line 3: '1 x' must hold whole numbers"),
        ("3 2 1\n2 5\n1 5 3\n2 7\n", "line 3: format 1 needs a weight"),
        ("4 2\n2\n1 3\n\n2\n", "vertex 3 lists 0 neighbours, but 1 list it"),
        ("99999999999 1\n", "the limit for mapping"),
        (BANNER + "coordinate real\n", "line 1: .* is not a banner"),
        (BANNER + "coordinate real general\n2 3 0\n", "must be square"),
        (BANNER + "coordinate real general\n2 2 2\n1 2 1\n", "ends after 1 of its 2"),
        (BANNER + "coordinate real general\n2 2 0\n1 2 1\n", "line 3: .* more than"),
        (BANNER + "coordinate real general\n2 2 1\n1 2 1,5\n", "line 3: .* must be 3 numbers"),
        (BANNER + "coordinate real general\n2 2 1\n1 2 nan\n", "line 3: .* must be 3 numbers"),
        (BANNER + "coordinate real general\n2 2 1\n0 1 1\n", r"line 3: .* outside 1\.\.2"),
        (BANNER + "coordinate real general\n9 9 99999999999\n", "the limit for mapping"),
    ],
)
def test_bad_graph_files_name_the_cause(load, text, cause):
    with pytest.raises(carto.BadInput, match=f"graph: .*(?:{cause})"):
        load(text)


def mapping(slots, **fields):
    return Mapping(slots=slots, cost=0, identity_cost=0, **fields)


def test_each_launcher_is_told_the_same_places():
    answer = mapping([3, 0, 1, 2], hosts=["b", "a"], ranks_per_host=2)
    assert rank_order.srun(answer) == "a\nb\nb\na\n"
    assert rank_order.mpich(answer) == "1,2\n3,0\n"
    assert rank_order.rankfile(answer).split("\n")[:2] == ["rank 0=a slot=1", "rank 1=b slot=0"]
    answer = mapping([1], hosts=["a"], ranks_per_host=2, cores=["0-3", "4-7"])
    assert rank_order.rankfile(answer) == "rank 0=a slot=4-7\n"


@pytest.mark.parametrize(
    ("write", "answer", "cause"),
    [
        (rank_order.mpich, mapping([0, 2]), "cannot leave a slot empty"),
        (rank_order.srun, mapping([0]), "needs host names"),
        (rank_order.srun, mapping([0], hosts=["n*2"], ranks_per_host=1), "cannot name"),
        (rank_order.rankfile, mapping([0], hosts=["a"], ranks_per_host=1, cores=[None]), "certain"),
    ],
)
def test_a_file_that_would_mislead_is_refused(write, answer, cause):
    with pytest.raises(carto.Infeasible, match=cause):
        write(answer)
