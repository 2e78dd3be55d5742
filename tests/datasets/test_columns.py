"""Looking up a value by column name or dotted path."""

import pytest

from evalpond.datasets.columns import get_column_value

ROW = {"a.b": 1, "a": {"b": 2, "c.d": [{"e": False}]}, "text": "xyz"}


def test_get_column_value_prefers_literal_key_to_path():
    assert get_column_value(ROW, "a.b") == 1


def test_get_column_value_follows_nested_path():
    assert get_column_value(ROW, "a.c.d.0.e") is False


@pytest.mark.parametrize("column", ["b", "a.c.d.1", "text.0", "a.b.c"])
def test_get_column_value_with_missing_column_raises_key_error(column):
    with pytest.raises(KeyError):
        get_column_value(ROW, column)
