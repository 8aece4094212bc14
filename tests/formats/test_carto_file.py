"""Open MPI carto files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from carto.errors import BadInput
from carto.formats.host import carto_file
from tests.formats.exporting import codes, export, read
from tests.support.rules import assert_matches_export

NODES = "EDGE socket a\nEDGE Memory b\n"


def test_both_generations_of_keywords_in_any_case(tmp_path):
    text = """node Slot slot0 EDGE SOCKET socket1 /* two
        lines */ Edge Disk 7 // a comment
        con_bi_dir slot0 socket1:5 socket1:2 slot0:1
        CONNECTION socket1 7:003
        BRANCH 7 # the end"""
    host = read(tmp_path, text)
    found = [(n.type, n.is_cpu, n.transit) for n in host.nodes()]
    assert found == [("Slot", True, True), ("SOCKET", True, True), ("Disk", False, True)]
    route = host.distance("socket0", "7")
    assert (route.distance, route.path_class) == (5, None)
    assert host.distance("7", "slot1").distance is None
    assert host.matrix().rows == ["slot0", "socket1", "7"]
    assert host.nodes("tape") == []
    assert read(tmp_path, export(host, "json")).graph() == host.graph()


@pytest.mark.parametrize("text", ["", "\n\n", "# nothing\n/* at all */"])
def test_an_empty_file_is_valid(tmp_path, text):
    host = read(tmp_path, text)
    assert (host.nodes(), codes(host)) == ([], {"empty-input"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("EDGE Disk a", "declared twice"),
        ("EDGE Disk", "needs a type and a name"),
        ("EDGE Disk branch", "cannot be a type or a name"),
        ("EDGE Disk c!", "cannot be a type or a name"),
        ("EDGE Disk c d", "found 'd'"),
        ("BRANCH", "needs the node"),
        ("BRANCH c", "before it is declared"),
        ("BRANCH a B:1", "before it is declared"),
        ("BRANCH a b : 1", "whole weight"),
        ("BRANCH a b:-1", "whole weight"),
        ("BRANCH a b:" + "9" * 5000, "past the limit"),
        ("BRANCH a /* x */ b:1", "found 'b:1'"),
        ("/* open\n", "never closed"),
    ],
    ids=range(13),
)
def test_errors_name_the_line(tmp_path, text, message):
    with pytest.raises(BadInput, match=f"input: line 3: .*{message}"):
        read(tmp_path, NODES + text)


@given(st.lists(st.tuples(st.booleans(), *[st.integers(0, 5)] * 3), max_size=15))
def test_any_links_give_the_lightest_paths(links):
    text = "".join(f"EDGE x n{n}\n" for n in range(6))
    text += "".join(f"BRANCH{'_BI_DIR' * both} n{a} n{b}:{w}\n" for both, a, b, w in links)
    host = carto_file.read(text)
    assert_matches_export(host, [node.name for node in host.nodes()])
    for _, source, target, weight in links:
        assert host.distance(f"n{source}", f"n{target}").distance <= weight
