"""A judge that replays GPT-4's recorded responses on LLMBar reproduces the known metrics."""

import json
import re

import pytest

from evalpond.core.summary import ExitCode
from support.cli import invoke_cli, make_model_config, query_rows, write_suite
from support.endpoint import FakeEndpoint
from support.requirements import require_shared_data

PAIR_COUNT = 100
JUDGE_CALL_COUNT = 2 * PAIR_COUNT  # Each pair is judged in both orders.

pytestmark = pytest.mark.slow


@pytest.fixture
def judge_endpoint():
    """An endpoint with GPT-4's response to the same outputs in the same order, such as `Output (a)`."""
    path = require_shared_data("llmbar/natural_gpt4_vanilla.json")
    responses = {}
    for pair in json.loads(path.read_text("utf-8")):
        for is_swapped, columns in ((False, ("output_1", "output_2")), (True, ("output_2", "output_1"))):
            key = (f"input: {pair['input']}", *(pair[column] for column in columns))
            responses[key] = pair["results"][0][f"swap = {is_swapped}"]["completion"][0]

    def replay_response(request):
        sections = re.findall(r"<((?:input|answer-[AB])-\w+)>\n(.*?)\n</\1>", request.prompt, re.DOTALL)
        return responses[tuple(text for _, text in sections)]

    with FakeEndpoint(replay_response) as endpoint:
        write_suite(
            dataset={"path": str(path), "inputs": ["input"]},
            evaluators=[{"type": "pairwise", "model": "gpt4"}],
            targets={name: {"outputs": str(path), "column": name} for name in ("output_1", "output_2")},
            gate={"no_regression": True},
        )
        write_suite("evalpond.yaml", targets={"gpt4": make_model_config(endpoint)})
        yield endpoint


def test_calibrate_reproduces_known_agreement(judge_endpoint):
    result = invoke_cli("calibrate", "suite.yaml", "--json")

    calibration = result.json
    assert result.exit_code == ExitCode.OK
    assert len(judge_endpoint.requests) == JUDGE_CALL_COUNT
    assert calibration["n"] == PAIR_COUNT
    assert calibration["given_order"]["agreed"] == 95
    assert round(calibration["given_order"]["kappa"], 4) == 0.8977
    assert calibration["swapped_order"]["agreed"] == 96
    assert calibration["agreed"] == 93
    assert calibration["between_orders"]["agreed"] == 95
    assert len(calibration["disagreements"]) == 7
    rows = query_rows(
        "SELECT agreed, (given_order ->> 'agreed')::INT AS given_order_agreed FROM calibrations"
    )
    assert rows == [{"agreed": 93, "given_order_agreed": 95}]


def test_pairwise_counts_order_dependent_preferences_as_ties(judge_endpoint):
    result = invoke_cli("run", "suite.yaml", "--json")

    [comparison] = result.json["comparisons"]
    assert result.exit_code == ExitCode.OK
    assert len(judge_endpoint.requests) == JUDGE_CALL_COUNT
    assert comparison["improved"] == 55
    assert comparison["ties"] == 5
    assert comparison["regressed"] == 40
    assert comparison["win_rate"] == pytest.approx(0.575)
    assert comparison["order_mattered"] == pytest.approx(0.05)
    assert comparison["verdict"] == "unclear"
