"""Resuming a run after `kill -9`, Ctrl-C or a full disk."""

import errno
import signal
import subprocess
import sys
from itertools import count
from types import SimpleNamespace

import pytest

import evalpond
from evalpond import BadInput
from evalpond.core.errors import StorageError
from evalpond.core.summary import ExitCode
from evalpond.warehouse.journal import Journal
from support.arithmetic_suite import (
    JUDGE_CONFIG,
    count_calls_by_model,
    respond_with_sum,
    write_arithmetic_suite,
)
from support.cli import query_rows, start_cli_subprocess, wait_for_exit, wait_until
from support.endpoint import FakeEndpoint, FakeResponse, make_chat_completion
from support.shared_project import enter_shared_project

# Enough for two shards.
KILL_EXAMPLE_COUNT = 30
# Enough that the run is still in progress when the signal arrives.
CTRL_C_EXAMPLE_COUNT = 200
CONCURRENCY = 2
RESULTS_QUERY = (
    "SELECT example_id, position, repeat, status, output, passed, cost_usd FROM results ORDER BY ALL"
)
SCORES_QUERY = "SELECT example_id, repeat, evaluator, score, reason, cost_usd FROM scores ORDER BY ALL"

# Usage: OPERATION PATTERN OCCURRENCE CLI_ARGUMENTS...
# Runs the CLI, and sends it SIGKILL just before that occurrence of a matching operation. A `rename` matches
# if its destination matches the glob PATTERN, and an `append` if its journal entry has the key PATTERN.
KILL_SCRIPT = """
import itertools, os, pathlib, signal, sys
from evalpond.cli import main
from evalpond.warehouse.journal import Journal

operation, pattern, occurrence = (sys.argv.pop(1) for _ in range(3))
cls, method_name, is_match = {
    "rename": (pathlib.Path, "replace", lambda destination: destination.match(pattern)),
    "append": (Journal, "append", lambda entry: pattern in entry),
}[operation]
original_method, match_numbers = getattr(cls, method_name), itertools.count(1)

def kill_or_delegate(self, argument):
    if is_match(argument) and next(match_numbers) == int(occurrence):
        os.kill(os.getpid(), signal.SIGKILL)
    return original_method(self, argument)

setattr(cls, method_name, kill_or_delegate)
main()
"""
KILL_POINTS = {
    "table_creation": ("rename", "tables/results/empty.parquet", 1),
    "dataset": ("rename", "tables/datasets/*.*.parquet", 1),
    "target_output": ("append", "output", 12),
    "judge_output": ("append", "reply", 8),
    "score": ("append", "score", 20),
    "second_sealed_shard": ("rename", "*.final", 2),
    "metrics": ("rename", "tables/metrics/*.*.parquet", 1),
    "experiment": ("rename", "tables/experiments/*.*.parquet", 1),
    "run": ("rename", "tables/runs/*.*.parquet", 1),
    "report": ("rename", "reports/*.html", 1),
}


def write_judged_suite(endpoint):
    write_arithmetic_suite(endpoint, KILL_EXAMPLE_COUNT, evaluators=["exact", JUDGE_CONFIG])


@pytest.fixture(scope="module")
def uninterrupted_rows(tmp_path_factory):
    with enter_shared_project(tmp_path_factory), FakeEndpoint(respond_with_sum) as endpoint:
        write_judged_suite(endpoint)
        evalpond.run("sums.yaml", quiet=True)
        return SimpleNamespace(results=query_rows(RESULTS_QUERY), scores=query_rows(SCORES_QUERY))


@pytest.mark.slow
@pytest.mark.parametrize("kill_point", KILL_POINTS.values(), ids=KILL_POINTS)
def test_resume_after_sigkill_stores_same_rows_as_uninterrupted_run(kill_point, uninterrupted_rows):
    arguments = [*kill_point, "run", "sums.yaml", "--concurrency", CONCURRENCY]
    with FakeEndpoint(respond_with_sum) as endpoint:
        write_judged_suite(endpoint)
        process = subprocess.run(
            [sys.executable, "-c", KILL_SCRIPT, *map(str, arguments)], capture_output=True
        )
        assert process.returncode == -signal.SIGKILL, process.stderr
        run = evalpond.resume(quiet=True)

    assert run.exit_code == ExitCode.OK
    assert query_rows(RESULTS_QUERY) == uninterrupted_rows.results
    assert query_rows(SCORES_QUERY) == uninterrupted_rows.scores
    for model in ("main", "grader"):
        assert KILL_EXAMPLE_COUNT <= count_calls_by_model(endpoint)[model] <= KILL_EXAMPLE_COUNT + CONCURRENCY


@pytest.fixture(scope="module")
def interrupted_run(tmp_path_factory):
    """What was observed while a run was in progress, after Ctrl-C, and after its resume."""

    def respond_slowly(request):
        return FakeResponse(body=make_chat_completion(respond_with_sum(request)), delay_seconds=0.2)

    observations = SimpleNamespace(concurrent_resume_error=None)
    with enter_shared_project(tmp_path_factory), FakeEndpoint(respond_slowly) as endpoint:
        write_arithmetic_suite(endpoint, CTRL_C_EXAMPLE_COUNT)
        process = start_cli_subprocess("run", "sums.yaml", "--concurrency", CONCURRENCY)
        try:
            wait_until(lambda: len(endpoint.requests) > CONCURRENCY, timeout_seconds=30)
            evalpond.resume(quiet=True)
        except BadInput as error:
            observations.concurrent_resume_error = error
        finally:
            process.send_signal(signal.SIGINT)
            observations.exit_code = wait_for_exit(process).exit_code
        observations.stored_result_count = len(query_rows("SELECT example_id FROM results"))
        observations.request_count_before_resume = len(endpoint.requests)
        endpoint.handler = respond_with_sum
        [observations.resumed_experiment] = evalpond.resume(quiet=True, max_concurrency=32).experiments
        observations.total_request_count = len(endpoint.requests)
    return observations


@pytest.mark.slow
@pytest.mark.xdist_group("ctrl_c")
def test_resume_of_run_in_progress_is_rejected(interrupted_run):
    assert "in progress in another process" in str(interrupted_run.concurrent_resume_error)


@pytest.mark.slow
@pytest.mark.xdist_group("ctrl_c")
def test_ctrl_c_exits_as_interrupted(interrupted_run):
    assert interrupted_run.exit_code == ExitCode.INTERRUPTED


@pytest.mark.slow
@pytest.mark.xdist_group("ctrl_c")
def test_ctrl_c_stores_outputs_of_calls_in_flight(interrupted_run):
    assert interrupted_run.stored_result_count == interrupted_run.request_count_before_resume


@pytest.mark.slow
@pytest.mark.xdist_group("ctrl_c")
def test_resume_after_ctrl_c_repeats_no_call(interrupted_run):
    assert interrupted_run.resumed_experiment.passed == CTRL_C_EXAMPLE_COUNT
    assert interrupted_run.total_request_count == CTRL_C_EXAMPLE_COUNT


@pytest.mark.slow
def test_resume_after_full_disk_repeats_only_calls_in_flight(monkeypatch):
    original_append, entry_numbers = Journal.append, count(1)

    def append_until_disk_is_full(journal, entry):
        if next(entry_numbers) > 40:
            with journal.path.open("ab") as file:
                file.write(b'\n{"example_id": "trunca')
            raise OSError(errno.ENOSPC, "No space left on device")
        original_append(journal, entry)

    with FakeEndpoint(respond_with_sum) as endpoint:
        write_arithmetic_suite(endpoint, 100)
        with monkeypatch.context() as patch, pytest.raises(StorageError, match=r"No space.*evalpond resume"):
            patch.setattr(Journal, "append", append_until_disk_is_full)
            evalpond.run("sums.yaml", quiet=True, max_concurrency=CONCURRENCY)
        [experiment] = evalpond.resume(quiet=True).experiments

    assert experiment.passed == 100
    assert len(endpoint.requests) <= 100 + 2 * CONCURRENCY
