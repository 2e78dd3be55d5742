"""The status, exit code and problems of a run that has errors."""

from itertools import count
from types import SimpleNamespace

import pytest

from evalpond import Model, evaluate
from evalpond.core.summary import ExitCode
from evalpond.evaluators import exact
from support.cli import invoke_cli, make_echo_examples, make_model_config, write_suite
from support.endpoint import FakeEndpoint, FakeResponse
from support.shared_project import enter_shared_project


@pytest.fixture(scope="module")
def quota_run(tmp_path_factory):
    """A run of two targets on 100 examples. The first exceeds its quota with its fourth request."""
    error = {"type": "insufficient_quota", "code": "new", "message": "Out of credit"}
    request_numbers = count(1)

    def respond_until_quota_exceeded(request):
        return request.prompt if next(request_numbers) < 4 else FakeResponse(429, {"error": error})

    with (
        enter_shared_project(tmp_path_factory),
        FakeEndpoint(respond_until_quota_exceeded) as limited_endpoint,
        FakeEndpoint() as unlimited_endpoint,
    ):
        targets = {
            "limited": make_model_config(limited_endpoint, concurrency=1, retries=5),
            "unlimited": make_model_config(unlimited_endpoint),
        }
        write_suite(examples=make_echo_examples(100), evaluators=["exact"], targets=targets)
        result = invoke_cli("run", "suite", "--json")
    return SimpleNamespace(result=result, limited_request_count=len(limited_endpoint.requests))


def test_exceeded_quota_leaves_run_incomplete(quota_run):
    assert quota_run.result.exit_code == ExitCode.BROKEN
    assert quota_run.result.json["status"] == "incomplete"


def test_exceeded_quota_stops_requests_of_its_target(quota_run):
    assert quota_run.limited_request_count == 4


def test_exceeded_quota_does_not_stop_other_target(quota_run):
    assert quota_run.result.json["experiments"][1]["passed"] == 100


def test_pass_rate_of_stopped_target_has_pending_results_in_denominator(quota_run):
    experiment = quota_run.result.json["experiments"][0]
    assert experiment["pass_rate"] == 0.03
    assert experiment["errors"] + experiment["pending"] == 97
    assert experiment["pass_rate_ci"][1] < 0.1


def test_exceeded_quota_is_reported_with_resume_command(quota_run):
    result = quota_run.result
    assert "Out of credit" in result.stderr
    assert f"evalpond resume {result.json['run_id']}" in result.stderr


@pytest.mark.parametrize(
    ("http_status", "max_error_rate", "expected_status", "expected_exit_code"),
    [
        (502, 0, "incomplete", ExitCode.BROKEN),
        (502, 0.25, "complete", ExitCode.OK),
        (400, 0, "complete", ExitCode.BROKEN),
    ],
)
def test_experiment_is_complete_if_errors_are_permanent_or_accepted(
    http_status, max_error_rate, expected_status, expected_exit_code
):
    def fail_third_example(request):
        return FakeResponse(http_status, "no") if request.prompt == "text 2" else request.prompt

    with FakeEndpoint(fail_third_example) as endpoint:
        target = Model(**make_model_config(endpoint))
        experiment = evaluate(
            make_echo_examples(4), target, [exact()], gate={"max_error_rate": max_error_rate}
        )

    assert experiment.status == expected_status
    assert experiment.run.exit_code == expected_exit_code
    assert experiment.total == 4
    assert experiment.passed == 3
    assert experiment.errors == 1
    assert experiment.failed == experiment.eval_errors == experiment.pending == 0


def test_gate_with_exceeded_max_error_rate_does_not_pass():
    experiment = evaluate(
        make_echo_examples(2), lambda example: 1 / 0, [exact()], gate={"max_error_rate": 0.1}
    )
    assert experiment.run.exit_code == ExitCode.BROKEN
    assert experiment.run.gate is None or experiment.run.gate.verdict != "pass"
