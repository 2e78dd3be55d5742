import asyncio
import signal
from types import SimpleNamespace

import pytest

from evalpond.core.summary import ExitCode
from support.arithmetic_suite import (
    count_calls_by_model,
    parse_operand,
    respond_with_sum,
    write_arithmetic_suite,
)
from support.cli import invoke_cli, query_rows, start_cli_subprocess, wait_for_exit, wait_until
from support.endpoint import FakeEndpoint, FakeResponse
from support.recorded_suite import get_comparison
from support.shared_project import enter_shared_project

EXAMPLE_COUNT = 300
# The regression of the target `weak` is significant before this many examples.
MAX_TESTED_EXAMPLES = 80


def write_gated_suite(endpoint):
    write_arithmetic_suite(endpoint, EXAMPLE_COUNT, ("main", "weak"), gate={"no_regression": True})


def run_with_early_stop(*options):
    return invoke_cli("run", "sums.yaml", "--json", "--stop-early", *options)


def respond_with_regression(request):
    """Return the sum, except to the model `weak` for odd operands."""
    is_incorrect = request.body["model"] == "weak" and parse_operand(request) % 2
    return "wrong" if is_incorrect else respond_with_sum(request)


@pytest.fixture
def endpoint():
    with FakeEndpoint(respond_with_regression) as endpoint:
        write_gated_suite(endpoint)
        yield endpoint


@pytest.fixture(scope="module", params=[1, 3], ids=["one_repeat", "three_repeats"])
def stopped_run(request, tmp_path_factory):
    with enter_shared_project(tmp_path_factory), FakeEndpoint(respond_with_regression) as endpoint:
        write_gated_suite(endpoint)
        result = run_with_early_stop("--repeats", request.param)
        return SimpleNamespace(
            repeats=request.param,
            result=result,
            comparison=get_comparison(result),
            request_count=len(endpoint.requests),
            scorecard_rows=query_rows("FROM scorecard"),
            swapped_comparison=get_comparison(invoke_cli("compare", "sums/weak", "sums/main", "--json")),
        )


def test_stop_early_with_regression_fails_gate(stopped_run):
    assert stopped_run.result.exit_code == ExitCode.GATE_FAILED
    assert stopped_run.result.json["status"] == "complete"
    assert stopped_run.comparison["verdict"] == "worse"


def test_stop_early_with_regression_calls_only_compared_examples(stopped_run):
    example_count = stopped_run.comparison["n"]
    assert example_count < MAX_TESTED_EXAMPLES
    assert stopped_run.request_count == 2 * stopped_run.repeats * example_count


def test_comparison_after_early_stop_warns_of_bias(stopped_run):
    assert "overstates the difference" in stopped_run.comparison["sentence"]


def test_evaluator_comparison_after_early_stop_has_same_p_value(stopped_run):
    assert get_comparison(stopped_run.result, "exact")["p_value"] == stopped_run.comparison["p_value"] <= 0.05


def test_experiments_after_early_stop_are_partial_without_pending_results(stopped_run):
    experiments = stopped_run.result.json["experiments"]
    assert [experiment["partial"] for experiment in experiments] == [True, True]
    assert [experiment["pending"] for experiment in experiments] == [0, 0]


def test_scorecard_after_early_stop_excludes_experiments(stopped_run):
    assert stopped_run.scorecard_rows == []


def test_swapped_comparison_after_early_stop_has_opposite_verdict(stopped_run):
    assert stopped_run.swapped_comparison["verdict"] == "better"
    assert stopped_run.swapped_comparison["p_value"] == stopped_run.comparison["p_value"]


@pytest.mark.slow
def test_stop_early_with_equal_targets_runs_all_examples(endpoint):
    endpoint.handler = respond_with_sum
    result = run_with_early_stop()
    assert result.exit_code == ExitCode.OK
    assert get_comparison(result)["n"] == EXAMPLE_COUNT
    assert result.json["experiments"][0]["partial"] is False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example_count", "stalled_example_number", "max_started_count"), [(100, 1, 25), (500, 400, 440)]
)
def test_stop_early_with_stalled_call_limits_lookahead(
    endpoint, example_count, stalled_example_number, max_started_count
):
    started_prompts, started_counts_after_stall = set(), []

    async def respond_with_one_stall(request):
        is_new = request.prompt not in started_prompts
        started_prompts.add(request.prompt)
        if is_new and len(started_prompts) == stalled_example_number:
            await asyncio.sleep(0.7)
            started_counts_after_stall.append(len(started_prompts))
        return respond_with_sum(request)

    endpoint.handler = respond_with_one_stall
    write_arithmetic_suite(endpoint, example_count, ("main", "weak"))
    run_with_early_stop()
    assert stalled_example_number < started_counts_after_stall[0] <= max_started_count


@pytest.mark.slow
def test_stop_early_with_stored_baseline_detects_regression(endpoint):
    [baseline] = invoke_cli("run", "sums.yaml", "-t", "main", "--baseline", "none", "--json").json[
        "experiments"
    ]
    result = run_with_early_stop("-t", "weak", "--baseline", baseline["id"])
    comparison = get_comparison(result)
    assert result.exit_code == ExitCode.GATE_FAILED
    assert comparison["stopped_early"] is True
    assert count_calls_by_model(endpoint)["weak"] == comparison["n"] < MAX_TESTED_EXAMPLES


@pytest.mark.parametrize("options", [("-t", "main"), ("--baseline", "none"), ("-t", "main", "--dry-run")])
def test_stop_early_without_baseline_is_rejected(endpoint, options):
    result = run_with_early_stop(*options)
    assert result.exit_code == ExitCode.BAD_INPUT
    assert "needs a baseline" in result.stderr
    assert endpoint.requests == []


@pytest.mark.slow
def test_stop_early_with_aborted_target_stops_others_until_resume(endpoint):
    def reject_weak_model(request):
        return FakeResponse(401, "no") if request.body["model"] == "weak" else respond_with_sum(request)

    endpoint.handler = reject_weak_model
    assert run_with_early_stop().exit_code == ExitCode.BROKEN
    assert count_calls_by_model(endpoint)["main"] <= 25

    endpoint.handler = respond_with_regression
    result = invoke_cli("resume", "--json")
    assert result.exit_code == ExitCode.GATE_FAILED
    assert get_comparison(result)["stopped_early"] is True


@pytest.mark.slow
def test_resume_after_ctrl_c_stops_at_same_example(endpoint):
    expected_comparison = get_comparison(run_with_early_stop())
    endpoint.requests.clear()

    async def respond_slowly(request):
        await asyncio.sleep(0.5)
        return respond_with_regression(request)

    endpoint.handler = respond_slowly
    process = start_cli_subprocess("run", "sums.yaml", "--stop-early")
    wait_until(lambda: endpoint.requests)
    process.send_signal(signal.SIGINT)
    assert wait_for_exit(process).exit_code == ExitCode.INTERRUPTED
    endpoint.handler = respond_with_regression
    comparison = get_comparison(invoke_cli("resume", "--json"))

    assert comparison["n"] == expected_comparison["n"]
    assert comparison["p_value"] == expected_comparison["p_value"]
    assert len(endpoint.requests) == 2 * expected_comparison["n"]
