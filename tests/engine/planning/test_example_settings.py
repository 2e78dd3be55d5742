"""Examples that define their own evaluators, model and `max_tokens`."""

from types import SimpleNamespace

import pytest

import evalpond
from support.cli import write_suite
from support.endpoint import FakeEndpoint
from support.shared_project import enter_shared_project

EXAMPLES = [
    {"input": "a", "reference": "a", "model": "openai:small", "max_tokens": 7},
    {"input": "b", "reference": "b", "model": "openai:big", "evaluators": [{"type": "exact", "value": "c"}]},
]


@pytest.fixture(scope="module")
def completed_run(tmp_path_factory):
    with (
        enter_shared_project(tmp_path_factory),
        FakeEndpoint() as endpoint,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("OPENAI_BASE_URL", endpoint.url)
        patch.setenv("OPENAI_API_KEY", "made-up")
        [experiment] = evalpond.run(write_suite(examples=EXAMPLES, evaluators=["exact"])).experiments
        return SimpleNamespace(
            results=list(experiment.results),
            scores=experiment.scores,
            request_bodies=[request.body for request in endpoint.requests],
        )


def test_request_uses_model_settings_of_its_example(completed_run):
    max_tokens_by_model = {
        body["model"]: body.get("max_tokens", body.get("max_completion_tokens"))
        for body in completed_run.request_bodies
    }
    assert max_tokens_by_model == {"small": 7, "big": None}


def test_example_evaluator_scores_only_its_example(completed_run):
    assert [result.passed for result in completed_run.results] == [True, False]
    assert {name: score.n for name, score in completed_run.scores.items()} == {"exact": 2, "exact_2": 1}
