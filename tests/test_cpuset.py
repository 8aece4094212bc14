import pytest
from hypothesis import given
from hypothesis import strategies as st

from carto import BadInput, TooLarge
from carto.cpuset import format_list, parse_list, parse_mask
from tests.support.machines import mask


@given(st.frozensets(st.integers(0, 300)))
def test_both_spellings_round_trip(ids):
    assert parse_list(format_list(ids)) == ids
    assert parse_mask(mask(ids, 10)) == ids


def test_spaces_and_overlaps_are_accepted():
    assert parse_list(" 4 - 6, 0-5,2 ") == set(range(7))


@pytest.mark.parametrize("text", ["3-1", "a", "1,,2", "-1", "1-", "٣"])
def test_a_malformed_list_is_refused(text):
    with pytest.raises(BadInput):
        parse_list(text)


def test_a_huge_range_is_refused():
    with pytest.raises(TooLarge, match="highest id"):
        parse_list("0-99999999999")
