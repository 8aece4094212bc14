import os
import random
import subprocess

import pytest
from ClusterShell.NodeSet import NodeSet
from hypothesis import given
from hypothesis import strategies as st

from carto import BadInput, TooLarge
from carto.hostlist import compress, expand
from tests.support.shared import needs_programs

names = st.builds(
    lambda prefix, number, width, suffix: f"{prefix}{number:0{width}}{suffix}",
    st.sampled_from(["n", "gpu-", "r1n"]),
    st.integers(0, 13) | st.integers(97, 102),
    st.sampled_from([1, 3]),
    st.sampled_from(["", "", "-ib"]),
)
lists = st.lists(names | st.just("login"), max_size=40)


@given(lists)
def test_order_and_repeats_survive(hosts):
    assert expand(compress(hosts)) == hosts


@given(lists)
def test_clustershell_agrees_both_ways(hosts):
    assert set(NodeSet(compress(hosts))) == set(hosts)
    assert sorted(expand(str(NodeSet.fromlist(hosts)))) == sorted(set(hosts))


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("n[9-10]", ["n9", "n10"]),
        ("n[3,1-2,1]", ["n3", "n1", "n2", "n1"]),
        ("r[1-2]n[1-2]-ib", ["r1n1-ib", "r1n2-ib", "r2n1-ib", "r2n2-ib"]),
        ("a[1-2]b[1-2]c[7]", ["a1b1c7", "a2b1c7", "a1b2c7", "a2b2c7"]),
        (" a, b\r\nc[ 1 - 2, 4 ],,", ["a", "b", "c1", "c2", "c4"]),
        ("", []),
    ],
)
def test_expand(text, hosts):
    assert expand(text) == hosts


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n[1-", "unmatched bracket"),
        ("n1]", "unmatched bracket"),
        ("n[[1]]", "unmatched bracket"),
        ("n[]", "not a number"),
        ("n[a-c]", "not a number"),
        ("n[5-1]", "backwards"),
        ("n\x1b[1]", "control character"),
        ("a=b", "character ="),
    ],
)
def test_a_malformed_list_names_the_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        expand(text)


@pytest.mark.parametrize(
    "text", ["n[0-999999999999999999]", "n" + "[0-9]" * 30, "n[1-1048576,1]", "n" * 300 + "[1-9]"]
)
def test_a_list_that_would_explode_is_refused(text):
    with pytest.raises(TooLarge, match="limit"):
        expand(text)


@needs_programs("scontrol")
def test_slurm_expands_lists_in_the_same_order(tmp_path):
    chance = random.Random(1)
    ranges = ["[1-2]", "[9-11]", "[08-10]", "[3,1]", "[007]", "[5,2-3,5]"]
    text = ",".join(
        "".join(letter + chance.choice(ranges) for letter in "abcde"[: chance.randint(1, 5)])
        for _ in range(40)
    )
    (tmp_path / "slurm.conf").write_text("ClusterName=test\nSlurmctldHost=localhost\n")
    variables = os.environ | {"SLURM_CONF": str(tmp_path / "slurm.conf")}
    shown = subprocess.check_output(["scontrol", "show", "hostnames", text], env=variables)
    assert expand(text) == shown.decode().split()


def test_no_range_is_longer_than_slurm_takes():
    assert compress(expand("n[1-70000]")) == "n[1-65536,65537-70000]"
