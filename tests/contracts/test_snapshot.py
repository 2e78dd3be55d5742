"""The comparison that every snapshot test relies on."""

import pytest

from contracts.snapshot import find_differences

EXPECTED = {"keys": ["a", "b"], "hashes": {"exact": "01"}}


def test_comparison_with_additions_finds_no_difference():
    actual = {"keys": ["c", "b", "a"], "hashes": {"exact": "01", "new": "02"}, "new": 1}
    assert not list(find_differences(EXPECTED, actual, "$"))


@pytest.mark.parametrize(
    "change", [{"keys": ["a"]}, {"keys": "ab"}, {"hashes": {}}, {"hashes": {"exact": "02"}}], ids=str
)
def test_comparison_with_removal_or_change_finds_one_difference(change):
    assert len(list(find_differences(EXPECTED, EXPECTED | change, "$"))) == 1
