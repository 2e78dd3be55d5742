from types import SimpleNamespace

import pytest

import evalpond
from evalpond import BadInput, Model
from evalpond.core.summary import ExitCode
from support.arithmetic_suite import (
    COST_PER_CALL_USD,
    JUDGE_CONFIG,
    PRICE,
    make_priced_model_config,
    respond_with_sum,
    update_arithmetic_suite,
    write_arithmetic_suite,
)
from support.endpoint import FakeEndpoint, FakeResponse, make_chat_completion
from support.shared_project import enter_shared_project

MAX_CONCURRENCY = 128
# More than `MAX_CONCURRENCY`, so that only the budget limits the calls in flight.
EXAMPLE_COUNT = 150


def respond_with_delay(request):
    return FakeResponse(body=make_chat_completion(respond_with_sum(request)), delay_seconds=0.01)


@pytest.fixture(scope="module", params=[("a",), ("a", "b")], ids=["one_target", "two_targets"])
def budgeted_runs(request, tmp_path_factory):
    """A run that spends its budget, and three resumes. Each has the total number of requests after it."""
    with enter_shared_project(tmp_path_factory), FakeEndpoint(respond_with_delay) as endpoint:

        def record_run(run):
            return SimpleNamespace(run=run, request_count=len(endpoint.requests))

        write_arithmetic_suite(endpoint, EXAMPLE_COUNT, request.param, budget=49.5 * COST_PER_CALL_USD)
        return SimpleNamespace(
            target_count=len(request.param),
            initial=record_run(evalpond.run("sums.yaml", quiet=True, max_concurrency=MAX_CONCURRENCY)),
            same_budget=record_run(evalpond.resume(quiet=True)),
            higher_budget=record_run(evalpond.resume(quiet=True, budget=79.5 * COST_PER_CALL_USD)),
            sufficient_budget=record_run(evalpond.resume(quiet=True, budget=100)),
        )


@pytest.mark.slow
@pytest.mark.xdist_group("budget")
def test_budget_is_exceeded_by_at_most_one_call(budgeted_runs):
    assert budgeted_runs.initial.request_count == 50


@pytest.mark.slow
@pytest.mark.xdist_group("budget")
def test_spent_budget_leaves_run_incomplete_with_hint(budgeted_runs):
    run = budgeted_runs.initial.run
    assert run.exit_code == ExitCode.BROKEN
    assert run.status == "incomplete"
    assert "budget of $0.49 is spent" in run.problems[0]
    assert "--budget" in run.problems[-1]


@pytest.mark.slow
@pytest.mark.xdist_group("budget")
def test_resume_with_spent_budget_makes_no_call(budgeted_runs):
    assert budgeted_runs.same_budget.run.exit_code == ExitCode.BROKEN
    assert budgeted_runs.same_budget.request_count == 50


@pytest.mark.slow
@pytest.mark.xdist_group("budget")
def test_resume_with_higher_budget_counts_previous_spending(budgeted_runs):
    assert budgeted_runs.higher_budget.request_count == 80


@pytest.mark.slow
@pytest.mark.xdist_group("budget")
def test_resume_with_sufficient_budget_repeats_no_call(budgeted_runs):
    assert budgeted_runs.sufficient_budget.run.exit_code == ExitCode.OK
    assert budgeted_runs.sufficient_budget.request_count == EXAMPLE_COUNT * budgeted_runs.target_count


@pytest.mark.slow
def test_budget_with_judge_is_shared_without_starving_judge():
    with FakeEndpoint(respond_with_delay) as endpoint:
        write_arithmetic_suite(endpoint, 1000, evaluators=[JUDGE_CONFIG])
        [experiment] = evalpond.run("sums.yaml", quiet=True, budget=100 * COST_PER_CALL_USD).experiments

    request_count = len(endpoint.requests)
    assert 100 <= request_count <= 101
    assert experiment.passed >= 44
    assert experiment.passed + experiment.pending == 1000
    assert experiment.cost_usd + experiment.eval_cost_usd == pytest.approx(request_count * COST_PER_CALL_USD)


def test_budget_just_above_total_cost_does_not_stop_run():
    with FakeEndpoint(respond_with_sum) as endpoint:
        write_arithmetic_suite(endpoint, evaluators=["exact", JUDGE_CONFIG])
        run = evalpond.run("sums.yaml", quiet=True, budget=20.01 * COST_PER_CALL_USD)
    assert run.exit_code == ExitCode.OK


@pytest.mark.slow
def test_budget_counts_model_calls_inside_function_target():
    with FakeEndpoint(respond_with_delay) as endpoint:
        model = Model("openai:main", base_url=endpoint.url, price=PRICE)
        examples = [{"input": f"{operand}+{operand}"} for operand in range(200)]

        def call_model_twice(example):
            return [model.complete(example.inputs["input"]).text for _ in range(2)]

        experiment = evalpond.evaluate(examples, call_model_twice, budget=50 * COST_PER_CALL_USD, quiet=True)

    assert experiment.status == "incomplete"
    assert 50 <= len(endpoint.requests) <= 52


@pytest.mark.slow
def test_budget_with_responses_without_usage_charges_estimates():
    def respond_without_usage(request):
        return make_chat_completion(respond_with_sum(request), usage=None)

    with FakeEndpoint(respond_without_usage) as endpoint:
        write_arithmetic_suite(endpoint, 500)
        [experiment] = evalpond.run("sums.yaml", quiet=True, budget=1).experiments

    assert len(endpoint.requests) < 10
    assert experiment.cost_usd is None


@pytest.mark.parametrize("unpriced_model", ["main", "grader"])
def test_budget_with_unpriced_model_is_rejected(unpriced_model):
    with FakeEndpoint(respond_with_sum) as endpoint:
        write_arithmetic_suite(endpoint)
        targets = {name: make_priced_model_config(endpoint, name) for name in ("main", "grader")}
        del targets[unpriced_model]["price"]
        update_arithmetic_suite(evaluators=[JUDGE_CONFIG], targets=targets)
        with pytest.raises(BadInput, match=f"price of .*{unpriced_model} is unknown"):
            evalpond.run("sums.yaml", ["main"], budget=5)
    assert endpoint.requests == []


@pytest.mark.slow
def test_budget_after_cost_spike_is_exceeded_by_at_most_four_calls():
    budget_usd, long_call_usd = 0.01, (10 + 2000) / 1e6

    def respond_with_usage_spike(request):
        usage = {"prompt_tokens": 10, "completion_tokens": 5 if len(endpoint.requests) < 40 else 2000}
        return FakeResponse(
            body=make_chat_completion(respond_with_sum(request), usage=usage), delay_seconds=0.02
        )

    with FakeEndpoint(respond_with_usage_spike) as endpoint:
        write_arithmetic_suite(endpoint, 500)
        config = make_priced_model_config(endpoint, "main", price={"input": 1, "output": 1}, concurrency=64)
        update_arithmetic_suite(targets={"main": config})
        [experiment] = evalpond.run("sums.yaml", quiet=True, budget=budget_usd).experiments

    assert budget_usd <= experiment.cost_usd <= budget_usd + 4 * long_call_usd
