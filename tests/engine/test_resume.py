"""Resuming a run that has errors: what is retried, and what may change in between."""

from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import evalpond
from evalpond import BadInput
from evalpond.core.summary import ExitCode
from support.arithmetic_suite import (
    COST_PER_CALL_USD,
    JUDGE_CONFIG,
    count_calls_by_model,
    make_priced_model_config,
    parse_operand,
    respond_with_sum,
    update_arithmetic_suite,
    write_arithmetic_suite,
)
from support.cli import invoke_cli, make_echo_examples, query_rows
from support.endpoint import FakeEndpoint, FakeResponse
from support.shared_project import enter_shared_project


def make_failing_handler(status_by_operand):
    """Return a handler that responds with an HTTP error to these operands, and with the sum to others."""

    def handle_request(request):
        status = status_by_operand.get(parse_operand(request))
        return FakeResponse(status, "no") if status else respond_with_sum(request)

    return handle_request


@pytest.fixture(scope="module")
def resumed_run(tmp_path_factory):
    """A run in which 3 of 10 examples had a transient error, and its resume."""
    handler = make_failing_handler({2: 502, 5: 502, 7: 502})
    with enter_shared_project(tmp_path_factory), FakeEndpoint(handler) as endpoint:
        write_arithmetic_suite(endpoint)
        run_result = invoke_cli("run", "sums.yaml", "--json")
        endpoint.handler = respond_with_sum
        return SimpleNamespace(
            run_result=run_result,
            resume_result=invoke_cli("resume", "--json"),
            request_count=len(endpoint.requests),
            result_rows=query_rows("SELECT status FROM results"),
            experiment_rows=query_rows("SELECT status FROM experiments"),
        )


@pytest.fixture(scope="module")
def unauthorized_run(tmp_path_factory):
    """A run of the targets a and b on 300 examples in which b had an authentication error, and its resume."""

    def reject_model_b(request):
        if request.body["model"] == "b":
            return FakeResponse(401, {"error": {"message": "bad key"}})
        return respond_with_sum(request)

    with enter_shared_project(tmp_path_factory), FakeEndpoint(reject_model_b) as endpoint:
        write_arithmetic_suite(endpoint, 300, targets=("a", "b"))
        run = evalpond.run("sums.yaml", quiet=True, gate={"max_error_rate": 1})
        call_counts_before_resume = count_calls_by_model(endpoint)
        endpoint.handler = respond_with_sum
        return SimpleNamespace(
            run=run,
            call_counts_before_resume=call_counts_before_resume,
            resumed_experiments=evalpond.resume(quiet=True).experiments,
            total_call_counts=count_calls_by_model(endpoint),
        )


@pytest.fixture
def endpoint():
    """The endpoint of an incomplete run, in which 1 of 10 examples had a transient error."""
    with FakeEndpoint(make_failing_handler({1: 502})) as endpoint:
        write_arithmetic_suite(endpoint)
        evalpond.run("sums.yaml", quiet=True)
        endpoint.handler = respond_with_sum
        yield endpoint


def test_run_with_transient_errors_is_incomplete(resumed_run):
    result = resumed_run.run_result
    assert result.exit_code == ExitCode.BROKEN
    assert result.json["status"] == "incomplete"
    assert f"To resume: evalpond resume {result.json['run_id']}" in result.stderr


def test_resume_with_failed_examples_retries_only_those(resumed_run):
    assert resumed_run.resume_result.exit_code == ExitCode.OK
    assert resumed_run.request_count == 10 + 3


def test_resume_completes_same_experiment_version(resumed_run):
    [experiment] = resumed_run.resume_result.json["experiments"]
    assert experiment["version"] == 1
    assert experiment["total"] == 10
    assert experiment["errors"] == 0


def test_resume_replaces_stored_rows(resumed_run):
    assert resumed_run.result_rows == [{"status": "ok"}] * 10
    assert resumed_run.experiment_rows == [{"status": "complete"}]


def test_resume_with_duplicate_examples_retries_each_failed_one():
    responses = iter(["2"])
    with FakeEndpoint(lambda request: next(responses, FakeResponse(502, "no"))) as endpoint:
        write_arithmetic_suite(endpoint)
        Path("sums.csv").write_text("question,expected\n" + "1+1,2\n" * 3)
        evalpond.run("sums.yaml", quiet=True)
        endpoint.handler = respond_with_sum
        endpoint.requests.clear()
        [experiment] = evalpond.resume(quiet=True).experiments

    assert len(endpoint.requests) == 2
    assert experiment.total == experiment.passed == 3


@pytest.mark.slow
def test_resume_with_reordered_dataset_keeps_original_order():
    with FakeEndpoint(make_failing_handler({3: 502, 55: 502})) as endpoint:
        write_arithmetic_suite(endpoint, 80)
        evalpond.run("sums.yaml", quiet=True, limit=60)
        header, *rows = Path("sums.csv").read_text().splitlines()
        Path("sums.csv").write_text("\n".join([header, *reversed(rows)]))
        endpoint.handler = respond_with_sum
        [experiment] = evalpond.resume(quiet=True).experiments

    assert len(endpoint.requests) == 60 + 2
    assert [result.output.text for result in experiment.results] == [str(2 * index) for index in range(60)]


@pytest.mark.parametrize("setting", ["dataset", "prompt", "temperature"])
def test_resume_with_changed_requests_is_rejected(endpoint, setting):
    if setting == "dataset":
        Path("sums.csv").write_text(Path("sums.csv").read_text() + "20+20,40\n")
    elif setting == "prompt":
        update_arithmetic_suite(prompt="Add {{ question }}")
    else:
        update_arithmetic_suite(targets={"main": make_priced_model_config(endpoint, "main", temperature=1)})

    with pytest.raises(BadInput, match=f"the {setting} .*changed"):
        evalpond.resume(quiet=True)
    assert len(endpoint.requests) == 10


def test_resume_with_changed_limits_succeeds(endpoint):
    config = make_priced_model_config(endpoint, "main", timeout=5, retries=2, concurrency=1)
    update_arithmetic_suite(targets={"main": config})
    assert evalpond.resume(quiet=True).exit_code == ExitCode.OK


@pytest.mark.slow
@pytest.mark.parametrize(("http_status", "expected_status"), [(400, "complete"), (502, "incomplete")])
def test_suggested_resume_command_accepts_errors_without_call(http_status, expected_status):
    with FakeEndpoint(make_failing_handler({1: http_status})) as endpoint:
        write_arithmetic_suite(endpoint)
        run = evalpond.run("sums.yaml", quiet=True)
        arguments = run.problems[-1].removeprefix("To accept the errors: evalpond ").split()
        result = invoke_cli(*arguments, "--json")

    assert run.exit_code == ExitCode.BROKEN
    assert run.status == expected_status
    assert result.exit_code == ExitCode.OK
    assert result.json["status"] == "complete"
    assert result.json["experiments"][0]["pass_rate"] == 0.9
    assert len(endpoint.requests) == 10


@pytest.mark.slow
def test_resume_with_permanent_error_does_not_retry_it():
    with FakeEndpoint(make_failing_handler({1: 400, 2: 502})) as endpoint:
        write_arithmetic_suite(endpoint)
        evalpond.run("sums.yaml", quiet=True)
        endpoint.handler = respond_with_sum
        run = evalpond.resume(quiet=True)

    assert Counter(map(parse_operand, endpoint.requests)) == Counter([*range(10), 2])
    assert run.status == "complete"
    assert run.experiments[0].errors == 1


@pytest.mark.slow
def test_resume_with_unparsable_verdict_adds_new_judge_call_to_cost():
    def respond_with_one_unparsable_verdict(request):
        is_affected = request.body["model"] == "grader" and "3+3" in str(request.body)
        return "Hmm." if is_affected else respond_with_sum(request)

    with FakeEndpoint(respond_with_one_unparsable_verdict) as endpoint:
        write_arithmetic_suite(endpoint, evaluators=[JUDGE_CONFIG])
        assert evalpond.run("sums.yaml", quiet=True).experiments[0].eval_errors == 1
        endpoint.handler = respond_with_sum
        [experiment] = evalpond.resume(quiet=True).experiments

    # The run retries the unparsable verdict once, and the resume requests it again.
    assert count_calls_by_model(endpoint) == {"main": 10, "grader": 12}
    assert experiment.passed == 10
    assert experiment.eval_cost_usd == pytest.approx(12 * COST_PER_CALL_USD)


def test_authentication_error_stops_its_target_despite_max_error_rate(unauthorized_run):
    run = unauthorized_run.run
    assert run.exit_code == ExitCode.BROKEN
    assert run.problems[0].startswith("b stopped")
    assert "bad key" in run.problems[0]
    assert unauthorized_run.call_counts_before_resume["b"] < 100


def test_resume_after_authentication_error_calls_only_stopped_target(unauthorized_run):
    assert [experiment.passed for experiment in unauthorized_run.resumed_experiments] == [300, 300]
    assert unauthorized_run.total_call_counts["a"] == 300


def test_resume_of_python_run_without_its_functions_is_rejected():
    evalpond.evaluate(make_echo_examples(1), lambda example: 1 / 0, ["exact"], quiet=True)
    with pytest.raises(BadInput, match="started from Python"):
        evalpond.resume(quiet=True)


@pytest.mark.slow
def test_evaluate_with_resume_retries_only_failed_example():
    examples, called_ids = make_echo_examples(5), []

    def fail_once_for_one_example(example):
        called_ids.append(example.id)
        if example.id == "e3" and called_ids.count("e3") == 1:
            raise RuntimeError("transient error")
        return example.inputs["input"]

    arguments = (examples, fail_once_for_one_example, ["exact"])
    experiment = evalpond.evaluate(*arguments, quiet=True, max_concurrency=1)
    resumed_experiment = evalpond.evaluate(*arguments, quiet=True, resume=experiment.run_id)

    assert experiment.passed == 4
    assert resumed_experiment.passed == 5
    assert resumed_experiment.id == experiment.id
    assert len(called_ids) == 5 + 1
