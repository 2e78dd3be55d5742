"""How each result is classified and counted: as passed, failed, an error or an evaluator error."""

import json
from types import SimpleNamespace

import pytest

from evalpond import BadInput, Model, evaluate
from evalpond.core.summary import ExitCode
from evalpond.evaluators import contains, exact, judge
from support.cli import make_echo_examples, make_model_config, query_rows
from support.endpoint import FakeEndpoint, FakeResponse, make_chat_completion
from support.shared_project import enter_shared_project

COUNT_FIELDS = ("total", "passed", "failed", "errors", "eval_errors", "pending")
EVALUATORS_WITHOUT_OUTCOME = [[], [exact(threshold=None)]]


def return_input(example):
    return example.inputs["input"]


def get_nonzero_counts(experiment):
    return {name: count for name in COUNT_FIELDS if (count := getattr(experiment, name))}


@pytest.fixture(scope="module")
def mixed_run(tmp_path_factory):
    """Two repeats of four examples: an error, an evaluator error, a failure and a pass."""

    def raise_for_first_example(example):
        return {"e1": "wrong", "e2": "wrong", "e3": "text 3"}[example.id]

    def score_or_nan(example):
        return float("nan") if example.id == "e1" else 1

    with enter_shared_project(tmp_path_factory):
        evaluators = [exact(), score_or_nan]
        experiment = evaluate(make_echo_examples(4), raise_for_first_example, evaluators, repeats=2)
        return SimpleNamespace(
            experiment=experiment,
            results=list(experiment.results),
            error_scores=query_rows("SELECT DISTINCT score, passed FROM scores WHERE error NOTNULL"),
        )


def test_counts_with_mixed_outcomes_include_each_result_once(mixed_run):
    expected_counts = {"total": 8, "errors": 2, "eval_errors": 2, "failed": 2, "passed": 2}
    assert get_nonzero_counts(mixed_run.experiment) == expected_counts


def test_pass_rate_with_errors_has_them_in_denominator(mixed_run):
    assert mixed_run.experiment.pass_rate == 0.25


def test_run_with_errors_is_broken(mixed_run):
    assert mixed_run.experiment.run.exit_code == ExitCode.BROKEN


def test_result_with_error_is_neither_passed_nor_failed(mixed_run):
    assert [result.passed for result in mixed_run.results[::2]] == [None, None, False, True]


def test_mean_score_with_errors_excludes_them(mixed_run):
    mean_score = mixed_run.experiment.scores["score_or_nan"]
    assert mean_score.mean == 1
    assert mean_score.n == 4


def test_score_with_error_is_stored_as_null(mixed_run):
    assert mixed_run.error_scores == [{"score": None, "passed": None}]


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize(
    "invalid_response",
    [
        '{"reason": "ok"}',
        '{"reason": "ok", "score": 8}',
        '<think>{"reason": "ok", "score": 1}</think>',
        FakeResponse(500),
    ],
)
def test_judge_without_valid_verdict_does_not_raise_pass_rate(invalid_response, negate):
    def accept_first_two_examples(request):
        if "text 0" in request.prompt or "text 1" in request.prompt:
            return json.dumps({"reason": "ok", "score": int(not negate)})
        return invalid_response

    with FakeEndpoint(accept_first_two_examples) as endpoint:
        evaluator = judge("Right?", model=Model(**make_model_config(endpoint)), negate=negate)
        experiment = evaluate(make_echo_examples(4), return_input, [evaluator])

    assert get_nonzero_counts(experiment) == {"total": 4, "passed": 2, "eval_errors": 2}
    assert experiment.pass_rate == 0.5
    assert experiment.run.exit_code == ExitCode.BROKEN
    assert experiment.scores["judge"].mean == 1
    assert experiment.scores["judge"].n == 2


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize(
    "response",
    [make_chat_completion(None, "length", reasoning="12"), make_chat_completion("<think>12", "length")],
)
def test_empty_truncated_output_is_billed_as_one_failure(response, negate):
    with FakeEndpoint(lambda request: response) as endpoint:
        target = Model(**make_model_config(endpoint, price={"input": 1, "output": 2}, retries=3))
        experiment = evaluate([{"input": "?", "reference": "12"}], target, [contains(negate=negate)])

    assert get_nonzero_counts(experiment) == {"total": 1, "failed": 1}
    assert experiment.truncated == 1
    assert len(endpoint.requests) == 1
    assert experiment.output_tokens == 5
    assert experiment.cost_usd == pytest.approx(20e-6)


@pytest.mark.slow
@pytest.mark.parametrize("value", [False, 0])
def test_falsy_output_matches_falsy_reference(value):
    experiment = evaluate([{"input": "?", "reference": value}], lambda example: value, [exact()])
    [result] = experiment.results
    assert result.status == "ok"
    assert result.passed is True
    assert repr(result.reference) == repr(value)


@pytest.mark.slow
def test_duplicate_examples_are_all_counted():
    assert evaluate([{"input": "a", "reference": "a"}] * 3, return_input, [exact()]).passed == 3


@pytest.mark.parametrize("evaluators", EVALUATORS_WITHOUT_OUTCOME)
def test_min_pass_rate_without_pass_fail_evaluator_is_rejected_before_run(evaluators):
    with pytest.raises(BadInput, match="gate"):
        evaluate(make_echo_examples(2), return_input, evaluators, gate={"min_pass_rate": 0.9})
    assert query_rows("FROM experiments") == []


@pytest.mark.parametrize("evaluators", EVALUATORS_WITHOUT_OUTCOME)
def test_experiment_without_pass_fail_evaluator_completes_without_pass_rate(evaluators):
    experiment = evaluate(make_echo_examples(2), return_input, evaluators)
    assert experiment.passed is None
    assert experiment.failed is None
    assert experiment.pass_rate is None
    assert experiment.pass_rate_ci is None
    assert experiment.status == "complete"
    assert experiment.run.exit_code == ExitCode.OK
