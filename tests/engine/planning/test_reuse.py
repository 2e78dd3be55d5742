from pathlib import Path
from types import SimpleNamespace

import pytest

import evalpond
from support.arithmetic_suite import (
    JUDGE_CONFIG,
    count_calls_by_model,
    make_priced_model_config,
    parse_operand,
    respond_with_sum,
    update_arithmetic_suite,
    write_arithmetic_suite,
)
from support.endpoint import FakeEndpoint, FakeResponse, make_chat_completion
from support.shared_project import enter_shared_project

LATENCY_MS = 50


def run_experiment(**options):
    [experiment] = evalpond.run("sums.yaml", quiet=True, **options).experiments
    return experiment


@pytest.fixture(scope="module")
def repeated_runs(tmp_path_factory):
    """Two runs without `reuse`, and a third with it whose budget covers no call."""

    def respond_with_delay(request):
        body = make_chat_completion(respond_with_sum(request))
        return FakeResponse(body=body, delay_seconds=LATENCY_MS / 1000)

    with enter_shared_project(tmp_path_factory), FakeEndpoint(respond_with_delay) as endpoint:
        write_arithmetic_suite(endpoint, evaluators=["exact", JUDGE_CONFIG])
        run_experiment()
        return SimpleNamespace(
            second_experiment=run_experiment(),
            call_counts_before_reuse=count_calls_by_model(endpoint),
            reusing_experiment=run_experiment(reuse=True, budget=0.001),
            total_call_counts=count_calls_by_model(endpoint),
        )


@pytest.fixture
def endpoint():
    with FakeEndpoint(respond_with_sum) as endpoint:
        write_arithmetic_suite(endpoint)
        yield endpoint


def test_run_without_reuse_repeats_every_call(repeated_runs):
    assert repeated_runs.call_counts_before_reuse == {"main": 20, "grader": 20}


def test_reuse_with_identical_requests_makes_no_call(repeated_runs):
    assert repeated_runs.total_call_counts == {"main": 20, "grader": 20}


def test_reuse_completes_new_version_without_spending_budget(repeated_runs):
    experiment = repeated_runs.reusing_experiment
    assert experiment.version == 3
    assert experiment.status == "complete"
    assert experiment.reused == experiment.passed == 10


def test_reuse_keeps_measurements_of_newest_outputs(repeated_runs):
    experiment, source_experiment = repeated_runs.reusing_experiment, repeated_runs.second_experiment
    assert experiment.p50_ms == source_experiment.p50_ms >= LATENCY_MS
    assert experiment.cost_usd == source_experiment.cost_usd
    assert experiment.eval_cost_usd == source_experiment.eval_cost_usd


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides", [{"model": "openai:other"}, {"temperature": 1}, {"system": "Be brief."}, {"max_tokens": 9}]
)
def test_reuse_with_changed_request_body_reuses_nothing(endpoint, overrides):
    run_experiment()
    update_arithmetic_suite(targets={"main": make_priced_model_config(endpoint, "main") | overrides})
    assert run_experiment(reuse=True).reused == 0
    assert len(endpoint.requests) == 20


@pytest.mark.slow
def test_reuse_with_changed_url_reuses_nothing(endpoint):
    run_experiment()
    with FakeEndpoint(respond_with_sum) as other_endpoint:
        write_arithmetic_suite(other_endpoint)
        assert run_experiment(reuse=True).reused == 0


@pytest.mark.slow
def test_reuse_calls_target_for_each_result_without_stored_output(endpoint):
    endpoint.handler = lambda request: (
        respond_with_sum(request) if parse_operand(request) else FakeResponse(502)
    )
    run_experiment()
    endpoint.handler = respond_with_sum
    endpoint.requests.clear()
    write_arithmetic_suite(endpoint, 12)

    assert run_experiment(reuse=True, repeats=2).reused == 9
    # One error, two new examples, and the second repeat of all twelve.
    assert len(endpoint.requests) == 1 + 2 + 12


@pytest.mark.slow
def test_reuse_with_changed_reference_calls_only_judge_again(endpoint):
    update_arithmetic_suite(evaluators=[JUDGE_CONFIG])
    run_experiment()
    Path("sums.csv").write_text(Path("sums.csv").read_text().replace("3+3,6", "3+3,six"))
    run_experiment(reuse=True)
    assert count_calls_by_model(endpoint) == {"main": 10, "grader": 11}


@pytest.mark.slow
def test_reuse_with_function_target_calls_it_again():
    called_examples = []

    def record_call(example):
        called_examples.append(example)
        return "a"

    for _ in range(2):
        evalpond.evaluate([{"input": "a"}], record_call, reuse=True, quiet=True)
    assert len(called_examples) == 2
