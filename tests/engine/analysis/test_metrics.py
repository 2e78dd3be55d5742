import pytest
from scipy import stats

from support.cli import query_rows
from support.recorded_suite import run_recorded_suite, write_recorded_suite


@pytest.mark.slow
def test_metrics_computed_in_slices_equal_unsliced_metrics(monkeypatch):
    write_recorded_suite({"a": "110-1" * 8})
    run_recorded_suite()
    monkeypatch.setattr("evalpond.warehouse.database.VALUES_PER_SLICE", 20)
    run_recorded_suite()
    rows = query_rows("SELECT * EXCLUDE (experiment_id) FROM metrics ORDER BY metric, tag")
    assert len(rows) >= 8
    assert rows[::2] == [pytest.approx(row) for row in rows[1::2]]


def test_pass_rate_of_tag_has_wilson_interval():
    write_recorded_suite({"a": "1110" * 5})
    run_recorded_suite()
    [row] = query_rows("SELECT n, ci_low, ci_high FROM metrics WHERE tag = 'odd' AND metric = 'pass_rate'")
    expected_interval = stats.binomtest(5, 10).proportion_ci(method="wilson")
    assert row["n"] == 10
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(tuple(expected_interval))
