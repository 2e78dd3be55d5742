"""The metrics in an experiment's summary."""

from types import SimpleNamespace

import pytest
from scipy import stats

from evalpond import BadInput, Model, Output, Score, evaluate
from evalpond.evaluators import exact, judge
from support.cli import make_echo_examples, make_model_config, query_rows
from support.endpoint import FakeEndpoint, make_chat_completion
from support.shared_project import enter_shared_project


@pytest.fixture(scope="module")
def latency_run(tmp_path_factory):
    """Eleven examples whose latency and score are 0, 10, ..., 100. The first three pass."""
    examples = [
        example | {"tags": ["odd"] if index % 2 else []}
        for index, example in enumerate(make_echo_examples(11))
    ]

    def generate_output(example):
        return Output("a", latency_ms=int(example.id[1:]) * 10)

    def score_latency(output):
        return Score(output.latency_ms, passed=output.latency_ms < 30)

    with enter_shared_project(tmp_path_factory):
        return SimpleNamespace(
            experiment=evaluate(examples, generate_output, [score_latency]),
            odd_metrics=query_rows("SELECT metric, n, mean FROM metrics WHERE tag = 'odd' ORDER BY metric"),
        )


def test_pass_rate_interval_matches_wilson_interval(latency_run):
    expected_interval = tuple(stats.binomtest(3, 11).proportion_ci(method="wilson"))
    assert latency_run.experiment.pass_rate_ci == pytest.approx(expected_interval)


def test_mean_score_interval_matches_t_interval(latency_run):
    expected_interval = stats.t.interval(0.95, 10, 50, stats.sem(range(0, 101, 10)))
    assert latency_run.experiment.scores["score_latency"].ci == pytest.approx(expected_interval)


def test_latency_percentiles_are_interpolated(latency_run):
    assert latency_run.experiment.p50_ms == pytest.approx(50)
    assert latency_run.experiment.p95_ms == pytest.approx(95)


def test_metrics_by_tag_cover_only_tagged_examples(latency_run):
    assert latency_run.odd_metrics == [
        {"metric": "pass_rate", "n": 5, "mean": 0.2},
        {"metric": "score_latency", "n": 5, "mean": 50},
    ]


def test_pass_rate_interval_with_repeats_does_not_count_them_as_examples():
    experiment = evaluate(make_echo_examples(4), lambda example: "text 0", [exact()], repeats=50)
    low, high = experiment.pass_rate_ci
    assert high - low > 0.5


@pytest.mark.slow
def test_totals_with_one_unknown_usage_are_unknown():
    def respond_without_second_usage(request):
        return make_chat_completion("a", usage=None) if request.prompt == "text 1" else "a"

    with FakeEndpoint(respond_without_second_usage) as endpoint:
        target = Model(**make_model_config(endpoint, price={"input": 1, "output": 2}))
        experiment = evaluate(make_echo_examples(3), target)

    assert experiment.cost_usd is None
    assert experiment.input_tokens is None
    assert experiment.output_tokens is None
    assert [result.output.usage.input_tokens for result in experiment.results] == [10, None, 10]


@pytest.mark.slow
@pytest.mark.parametrize(("price", "expected_usd"), [({"input": 100, "output": 0}, 0.002), (None, None)])
def test_judge_cost_is_separate_from_target_cost(price, expected_usd):
    with FakeEndpoint(lambda request: '{"reason": "ok", "score": 1}') as endpoint:
        evaluators = [exact(), judge("Right?", model=Model(**make_model_config(endpoint, price=price)))]
        experiment = evaluate(make_echo_examples(2), lambda example: Output("a", cost_usd=0.5), evaluators)

    assert experiment.cost_usd == 1
    assert experiment.eval_cost_usd == pytest.approx(expected_usd)


def test_evaluator_named_pass_rate_is_rejected():
    with pytest.raises(BadInput, match="pass_rate"):
        evaluate(make_echo_examples(2), lambda example: "a", [exact(name="pass_rate")])


@pytest.mark.slow
@pytest.mark.parametrize("score", [1e200, -1e308])
def test_experiment_with_extreme_score_is_stored(score):
    evaluators = [lambda example: 0 if example.id == "e0" else score]
    experiment = evaluate(make_echo_examples(3), lambda example: "a", evaluators)
    assert len(experiment.results) == 3
