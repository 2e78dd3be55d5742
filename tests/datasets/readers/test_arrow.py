"""Parquet files and Arrow tables."""

from datetime import date
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest

from evalpond.core.errors import BadInput
from evalpond.datasets.dataset import Dataset


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build_column", "expected_message"),
    [
        pytest.param(lambda: ["a"] * 9 + ["x" * 60_000_000], "expands to over", id="compression ratio"),
        pytest.param(lambda: [[0] * 2_000_001], "2,000,000 items", id="item count"),
    ],
)
def test_parquet_over_limit_raises_before_decompressing(build_column, expected_message, monkeypatch):
    pyarrow.parquet.write_table(pyarrow.table({"q": build_column()}), "a.parquet", compression="zstd")
    monkeypatch.setattr(pyarrow.parquet.ParquetFile, "iter_batches", None)
    with pytest.raises(BadInput, match=expected_message):
        Dataset.from_value("a.parquet")


def test_arrow_table_values_become_json_values():
    columns = {"day": [date(2024, 1, 2)], "price": [Decimal("1.10")], "gap": [float("nan")]}
    table = pyarrow.table({**columns, "share": pyarrow.array([0.1], "float32"), "name": [{"a": [1]}]})
    expected = {"day": "2024-01-02", "price": "1.10", "gap": None, "share": 0.1, "name": {"a": [1]}}
    assert Dataset.from_value(table)[0].inputs == expected
