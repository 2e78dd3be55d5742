from pathlib import Path

import duckdb
import pytest

from evalpond.core.summary import ExitCode
from support.cli import invoke_cli, start_cli_subprocess, wait_for_exit, wait_until, write_suite

COUNTS_QUERY = "SELECT count(*), count(*) FILTER (passed) FROM results GROUP BY experiment_id"
# More than one Parquet row group of 16,384 rows, so that a file is written in several steps.
LARGE_EXAMPLE_COUNT = 18_000


@pytest.mark.slow
@pytest.mark.parametrize(("read_only", "example_count"), [(True, 30), (False, LARGE_EXAMPLE_COUNT)])
def test_open_client_during_concurrent_runs_sees_only_complete_results(read_only, example_count):
    rows = "".join(f"{index},0,{index % 3}\n" for index in range(example_count))
    Path("cases.csv").write_text(f"input,expected,recorded\n{rows}")
    targets = {"a": {"outputs": "cases.csv", "column": "recorded"}}
    write_suite(dataset="cases.csv", evaluators=["exact"], targets=targets)
    invoke_cli("list")
    expected_counts = (example_count, example_count // 3)
    observed_counts = set()

    with duckdb.connect(".evalpond/warehouse.duckdb", read_only=read_only, config={"threads": 1}) as client:
        processes = [start_cli_subprocess("run", "suite", "--json") for _ in range(2)]

        def poll_counts():
            observed_counts.update(client.execute(COUNTS_QUERY).fetchall())
            return all(process.poll() is not None for process in processes)

        wait_until(poll_counts, poll_interval_seconds=0.005)
        results = [wait_for_exit(process) for process in processes]

        assert [result.exit_code for result in results] == [ExitCode.OK] * 2, results
        assert observed_counts <= {expected_counts}
        assert client.execute(COUNTS_QUERY).fetchall() == [expected_counts] * 2
        assert client.execute("SELECT version FROM experiments ORDER BY 1").fetchall() == [(1,), (2,)]
