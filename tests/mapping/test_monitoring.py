"""Open MPI's monitoring output. examples/exchange.prof is that of Open MPI 4.1.4."""

import random
from itertools import zip_longest

import pytest

import carto
from carto.inputs.process_graph import load_process_graph
from tests.mapping import reference
from tests.support.shared import EXAMPLES

FIRST = "# POINT TO POINT\n"
WHOLE = (EXAMPLES / "exchange.prof").read_text()
FILES = [FIRST + text for text in WHOLE.split(FIRST)[1:]]
GRAPH = load_process_graph(EXAMPLES / "exchange.prof")


@pytest.fixture
def run(tmp_path):
    for rank, text in enumerate(FILES):
        (tmp_path / f"app.{rank}.prof").write_text(text)
    return tmp_path


@pytest.fixture
def load(tmp_path):
    def load(text, name="log"):
        (tmp_path / name).write_text(text)
        return load_process_graph(tmp_path / name)

    return load


def test_each_byte_counts_once():
    """Each of 8 ranks sent 1,000,000 bytes to one other, and rank 0 broadcast 300,000."""
    assert sum(GRAPH.weights) == pytest.approx(8 * 1_000_000 + 7 * 300_000, abs=1000)


@pytest.mark.parametrize("name", ["", "app", "app.", "app.*.prof", "app*"])
def test_a_folder_or_a_prefix(run, name):
    (run / "app.prof").write_text(WHOLE)
    assert load_process_graph(run / name) == GRAPH


def test_a_log_among_other_text_or_in_tagged_pieces(load):
    assert load("step 1 of 2\nno end of line" + "done\n".join(reversed(FILES))) == GRAPH
    pieces = [
        [f"[1,{rank}]<stderr>:{text[i : i + 7]}" for i in range(0, len(text), 7)]
        for rank, text in enumerate(FILES)
    ]
    assert load("".join(map("".join, zip_longest(*pieces, fillvalue="")))) == GRAPH


@pytest.mark.parametrize("as_messages", [False, True])
def test_one_sided_bytes_count_once_however_they_travel(load, as_messages):
    lines = ["S 0 1 300", "S 1 2 0", "R 1 2 400", "E 1 0 5", "C 0 2 99"]
    lines += ["E 0 1 300", "E 2 1 400"] * as_messages
    graph = load("".join(f"{line} bytes 1 msgs sent\n" for line in lines))
    assert reference.pairs(graph) == [(0, 1, 300), (1, 0, 5), (2, 1, 400)]


@pytest.mark.parametrize("rank", [0, 3, 7])
def test_a_missing_rank_is_named(run, load, rank):
    (run / f"app.{rank}.prof").unlink()
    with pytest.raises(carto.BadInput, match=f"8 ranks, but there is no app.{rank}.prof"):
        load_process_graph(run)
    with pytest.raises(carto.BadInput, match=f"the output of {rank} is missing"):
        load(WHOLE.replace(FILES[rank], ""))


@pytest.mark.parametrize("seed", range(10))
def test_a_cut_that_loses_traffic_is_named(run, load, seed):
    rng = random.Random(seed)
    text = FILES[rank := rng.randrange(8)]
    (run / f"app.{rank}.prof").write_text(cut := text[: rng.randrange(text.index("# OSC"))])
    with pytest.raises(carto.BadInput, match=f"app.{rank}.prof: it is cut short"):
        load_process_graph(run)
    with pytest.raises(carto.BadInput, match="cut short"):
        load(WHOLE.replace(text, cut))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (WHOLE + WHOLE, "rank 0 reports on rank 4 a second time"),
        (WHOLE.replace("1000000 bytes", "1000hello\n000 bytes", 1), "line 3: a record is damaged"),
        ("E\t0\t999999999\t1 bytes\t1 msgs sent\n", "the limit for mapping"),
        (FIRST + "# OSC\n# COLLECTIVES\n", "no bytes between ranks"),
        ("0 1 2 3 4\n1 0 2 3 4\n", "5 columns, but 2 rows"),
        ("0 1 2 3 4\n1 0 2 3\n", "line 2: .* must be 5 whole numbers"),
    ],
    ids=range(6),
)
def test_output_that_would_mislead_is_refused(load, text, cause):
    with pytest.raises(carto.BadInput, match=cause):
        load(text)


def test_a_folder_of_several_runs_needs_a_prefix(run):
    (run / "other.0.prof").write_text(FILES[1])
    with pytest.raises(carto.BadInput, match="prefixes app, other"):
        load_process_graph(run)
    with pytest.raises(carto.BadInput, match=r"other.0.prof: it holds the output of rank 1"):
        load_process_graph(run / "other")


@pytest.mark.parametrize("name", ["app_size_{}.mat", "monitoring_{}_size.mat"])
def test_a_matrix_of_all_traffic_loses_its_second_count_of_collectives(load, name):
    assert load("0 2 \n2 0 \n", name.format("coll")).weights == (2, 2)
    assert load("0 9 0 \n9 0 4 \n0 4 0 \n", name.format("all")).weights == (7, 7, 4, 4)
