from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from evalpond import Model, evaluate
from evalpond.core.summary import ExitCode
from evalpond.evaluators import similarity
from support.cli import invoke_cli, make_echo_examples, make_model_config, query_rows, write_suite
from support.endpoint import FakeEndpoint, FakeResponse
from support.requirements import require_dependency
from support.shared_project import enter_shared_project

VECTORS_BY_TEXT = {"east": [2, 0], "north-east": [3, 4], "west": [-1, 0], "nowhere": [0, 0]}


def make_embeddings_response(request):
    embeddings = [
        {"index": index, "embedding": VECTORS_BY_TEXT.get(text, [1, 1])}
        for index, text in enumerate(request.body["input"])
    ]
    usage = {"prompt_tokens": 1000, "total_tokens": 1000}
    return {"data": embeddings[::-1], "model": "embedder", "usage": usage}


def score_pairs(pairs, evaluator):
    """Return the similarity score of each (output text, reference) pair."""
    examples = [{"input": output_text, "reference": reference} for output_text, reference in pairs]
    experiment = evaluate(examples, lambda example: example.inputs["input"], [evaluator], quiet=True)
    return [result.scores["similarity"] for result in experiment.results]


@pytest.mark.xdist_group("hosted_embeddings")
class TestHostedModel:
    @pytest.fixture(scope="class")
    @staticmethod
    def hosted_run(tmp_path_factory):
        """The scores and requests of a run with one blank output, whose first request gets HTTP 503."""
        error_responses = [FakeResponse(503)]

        def handle_request(request):
            return error_responses.pop() if error_responses else make_embeddings_response(request)

        pairs = [("east", ["west", "north-east"]), ("east", "west"), ("", "east")]
        with enter_shared_project(tmp_path_factory), FakeEndpoint(handle_request) as endpoint:
            model = Model("openai:embedder", base_url=endpoint.url, price={"input": 2, "output": 0})
            return SimpleNamespace(
                scores=score_pairs(pairs, similarity(model=model)), requests=endpoint.requests
            )

    def test_score_is_highest_non_negative_cosine(self, hosted_run):
        assert [score.score for score in hosted_run.scores] == [0.6, 0, 0]

    def test_score_records_embedding_cost(self, hosted_run):
        assert [score.cost_usd for score in hosted_run.scores] == [0.002, 0.002, 0]

    def test_server_error_is_retried(self, hosted_run):
        assert [request.path.rpartition("/")[2] for request in hosted_run.requests] == ["embeddings"] * 3


def test_zero_vector_is_evaluator_error():
    with FakeEndpoint(make_embeddings_response) as endpoint:
        model = Model("openai:e", base_url=endpoint.url, retries=0)
        [result] = score_pairs([("nowhere", "east")], similarity(model=model))
    assert result.score is None
    assert result.error


@pytest.mark.slow
def test_embedding_cost_counts_against_budget():
    with FakeEndpoint() as echo_endpoint, FakeEndpoint(make_embeddings_response) as endpoint:
        write_suite(
            examples=make_echo_examples(40),
            evaluators=[{"type": "similarity", "model": "embedder"}],
            targets={
                "echo": make_model_config(echo_endpoint, price={"input": 0, "output": 0}),
                "embedder": make_model_config(endpoint, price={"input": 100, "output": 0}),
            },
        )
        result = invoke_cli("run", "suite.yaml", "-t", "echo", "--budget", "1")
    assert result.exit_code == ExitCode.BROKEN
    assert 10 <= len(endpoint.requests) <= 14
    [row] = query_rows("SELECT sum(cost_usd) AS cost_usd FROM scores")
    assert row["cost_usd"] == pytest.approx(len(endpoint.requests) / 10)


@pytest.mark.slow
@pytest.mark.xdist_group("local_embeddings")
class TestLocalModel:
    @pytest.fixture(scope="class")
    @staticmethod
    def scores_by_case(tmp_path_factory):
        require_dependency(find_spec("onnxruntime"), "the embeddings extra")
        from huggingface_hub import try_to_load_from_cache

        require_dependency(
            try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "all-MiniLM-L6-v2"
        )
        reference, filler = "A man is playing a guitar.", "The weather is mild today. " * 50
        pairs_by_case = {
            "identical": (reference, reference),
            "paraphrase": ("A guy plays the guitar.", reference),
            "unrelated": ("Taxes are due in April.", reference),
            "long": (filler + reference * 200, filler),
            "thai": ("วันนี้อากาศดีมาก", "ฉันชอบกินข้าว"),
        }
        with enter_shared_project(tmp_path_factory):
            return dict(zip(pairs_by_case, score_pairs(pairs_by_case.values(), "similarity"), strict=True))

    def test_identical_text_scores_one_at_no_cost(self, scores_by_case):
        assert scores_by_case["identical"].score == 1
        assert scores_by_case["identical"].cost_usd == 0

    def test_paraphrase_passes(self, scores_by_case):
        assert scores_by_case["paraphrase"].passed is True

    def test_unrelated_text_fails(self, scores_by_case):
        assert scores_by_case["unrelated"].passed is False

    def test_long_text_that_differs_only_after_its_prefix_fails(self, scores_by_case):
        assert scores_by_case["long"].passed is False

    def test_unsupported_language_is_error_with_hint(self, scores_by_case):
        assert "multilingual" in scores_by_case["thai"].error
