from pathlib import Path

import pytest

import evalpond
from evalpond.core.summary import ExitCode
from support.arithmetic_suite import (
    JUDGE_CONFIG,
    PRICE,
    count_calls_by_model,
    respond_with_sum,
    write_arithmetic_suite,
)
from support.cli import invoke_cli
from support.endpoint import FakeEndpoint


def invoke_dry_run(*options):
    return invoke_cli("run", "sums.yaml", "--dry-run", *options)


def write_two_target_suite(endpoint):
    evaluators = [JUDGE_CONFIG | {"extract": r"\d+"}]
    write_arithmetic_suite(endpoint, 10, ("a", "b"), prompt="Add {{ question }}", evaluators=evaluators)


def run_judged_suite(endpoint):
    write_arithmetic_suite(endpoint, evaluators=[JUDGE_CONFIG])
    evalpond.run("sums.yaml", quiet=True)


@pytest.fixture
def endpoint():
    with FakeEndpoint(respond_with_sum) as endpoint:
        yield endpoint


def test_dry_run_prints_first_request_of_each_caller(endpoint):
    write_two_target_suite(endpoint)
    result = invoke_dry_run()
    assert result.exit_code == ExitCode.OK
    assert "Add 0+0" in result.stdout
    assert "Is it right?" in result.stdout


def test_dry_run_with_repeats_estimates_every_call(endpoint):
    write_two_target_suite(endpoint)
    document = invoke_dry_run("--json", "--repeats", 3).json
    assert [estimate["role"] for estimate in document["forecasts"]] == ["target", "target", "judge"]
    assert [estimate["calls"] for estimate in document["forecasts"]] == [30, 30, 60]
    assert document["calls"] == 120
    assert document["cost_usd"] > 120 * 256 * PRICE["output"] / 1e6


@pytest.mark.parametrize("options", [(), ("--json", "--repeats", 3)])
def test_dry_run_has_no_side_effects(endpoint, options):
    write_two_target_suite(endpoint)
    assert invoke_dry_run(*options).exit_code == ExitCode.OK
    assert endpoint.requests == []
    assert not Path(".evalpond").exists()


@pytest.mark.parametrize(("options", "expected_call_count"), [((), 10), (("--reuse",), 0)])
def test_dry_run_excludes_stored_outputs_only_with_reuse(endpoint, options, expected_call_count):
    run_judged_suite(endpoint)
    estimates = invoke_dry_run("--json", *options).json["forecasts"]
    assert [estimate["calls"] for estimate in estimates] == [expected_call_count] * 2
    assert [estimate["cost_usd"] > 0 for estimate in estimates] == [expected_call_count > 0] * 2
    assert count_calls_by_model(endpoint) == {"main": 10, "grader": 10}


@pytest.mark.slow
def test_dry_run_with_partial_reuse_predicts_actual_calls(endpoint):
    run_judged_suite(endpoint)
    Path("sums.csv").write_text(Path("sums.csv").read_text().replace("3+3,6", "3+3,six"))
    endpoint.requests.clear()

    estimates = invoke_dry_run("--json", "--reuse", "--repeats", 2).json["forecasts"]
    evalpond.run("sums.yaml", quiet=True, reuse=True, repeats=2)

    assert [estimate["calls"] for estimate in estimates] == [10, 11]
    assert all(estimate["cost_usd"] > 0 for estimate in estimates)
    assert count_calls_by_model(endpoint) == {"main": 10, "grader": 11}
