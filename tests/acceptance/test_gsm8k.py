"""Scores and comparisons of GSM8K's recorded solutions, which come with their authors' correctness labels."""

import json
import random
from statistics import median

import duckdb
import pytest

from evalpond.core.summary import ExitCode
from evalpond.stats.paired import SequentialTest
from support.arithmetic_suite import make_priced_model_config
from support.cli import invoke_cli, run_cli_subprocess, write_suite
from support.endpoint import FakeEndpoint
from support.recorded_suite import get_comparison, run_recorded_suite
from support.requirements import require_shared_data
from support.shared_project import copy_project, enter_shared_project

PASS_COUNTS = {"6b_finetuning": 286, "6b_verification": 515, "175b_finetuning": 458, "175b_verification": 742}
PASS_RATE_INTERVALS = {
    "6b_finetuning": [0.1954, 0.2399],
    "6b_verification": [0.3645, 0.4171],
    "175b_finetuning": [0.3220, 0.3733],
    "175b_verification": [0.5356, 0.5891],
}

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("gsm8k")]


def write_gsm8k_suite(solutions_path, targets):
    dataset = {"path": str(solutions_path), "inputs": {"question": "question"}, "reference": "ground_truth"}
    write_suite(dataset=dataset, evaluators=["numeric"], targets=targets)


@pytest.fixture(scope="module")
def solutions_path():
    return require_shared_data("gsm8k/example_model_solutions.jsonl")


@pytest.fixture(scope="module")
def solution_rows(solutions_path):
    return [json.loads(line) for line in solutions_path.read_bytes().splitlines()]


@pytest.fixture(scope="module")
def shared_run(tmp_path_factory, solutions_path):
    """The project directory and the summary of one run of the four recorded models."""
    targets = {name: {"outputs": str(solutions_path), "column": f"{name}.solution"} for name in PASS_COUNTS}
    with enter_shared_project(tmp_path_factory) as directory:
        write_gsm8k_suite(solutions_path, targets)
        result = run_cli_subprocess("run", "suite.yaml", "--json")
    assert result.exit_code == ExitCode.OK, result.stderr
    return directory, result.json


@pytest.fixture
def experiments(shared_run):
    _, summary = shared_run
    return summary["experiments"]


@pytest.fixture
def project_with_run(shared_run):
    directory, _ = shared_run
    copy_project(directory)


def test_pass_counts_match_published_counts(experiments):
    assert {experiment["target"]: experiment["passed"] for experiment in experiments} == PASS_COUNTS


def test_pass_rate_intervals_match_reference_values(experiments):
    for experiment in experiments:
        expected_interval = PASS_RATE_INTERVALS[experiment["target"]]
        assert experiment["pass_rate_ci"] == pytest.approx(expected_interval, abs=5e-5)


def test_stored_outcomes_match_published_labels(shared_run, solution_rows):
    directory, _ = shared_run
    with duckdb.connect(directory / ".evalpond/warehouse.duckdb", read_only=True) as connection:
        outcomes_by_target = dict(
            connection.execute(
                "SELECT target, list(results.passed ORDER BY position) "
                "FROM results JOIN experiments USING (experiment_id) GROUP BY target"
            ).fetchall()
        )
    assert {target: sum(outcomes) for target, outcomes in outcomes_by_target.items()} == PASS_COUNTS
    assert outcomes_by_target == {
        name: [row[name]["is_correct"] for row in solution_rows] for name in PASS_COUNTS
    }


@pytest.mark.parametrize(
    ("baseline", "candidate", "improved_count", "regressed_count", "verdict", "delta", "interval", "p_value"),
    [
        ("6b_verification", "175b_finetuning", 152, 209, "worse", -0.0432, [-0.0713, -0.0150], 0.00315),
        ("6b_finetuning", "175b_finetuning", 260, 88, "better", 0.1304, [0.1033, 0.1571], 7.47e-21),
        ("175b_finetuning", "175b_verification", 360, 76, "better", 0.2153, [0.1862, 0.2438], 2.89e-45),
    ],
)
@pytest.mark.usefixtures("project_with_run")
def test_comparison_matches_reference_values(
    baseline, candidate, improved_count, regressed_count, verdict, delta, interval, p_value
):
    comparison = get_comparison(invoke_cli("compare", f"suite/{baseline}", f"suite/{candidate}", "--json"))

    assert comparison["improved"] == improved_count
    assert comparison["regressed"] == regressed_count
    assert comparison["verdict"] == verdict
    assert comparison["delta"] == pytest.approx(delta, abs=5e-5)
    assert comparison["ci"] == pytest.approx(interval, abs=5e-5)
    assert comparison["p_value"] == pytest.approx(p_value, rel=2e-3, abs=0)


@pytest.mark.usefixtures("project_with_run")
def test_compare_output_starts_with_verdict_sentence():
    result = invoke_cli("compare", "suite/6b_verification", "suite/175b_finetuning")

    assert " ".join(result.stdout.split()).startswith(
        "175b_finetuning is worse than 6b_verification: pass rate 39.0% → 34.7% (−4.3 points, −7.1 to −1.5); "
        "209 examples regressed and 152 improved."
    )


@pytest.mark.parametrize(
    ("baseline", "candidate", "expected_median"),
    [
        ("6b_verification", "175b_finetuning", 1319),
        ("6b_finetuning", "175b_finetuning", 112),
        ("175b_finetuning", "175b_verification", 55),
    ],
)
def test_sequential_test_stops_near_reference_median(solution_rows, baseline, candidate, expected_median):
    differences = [row[candidate]["is_correct"] - row[baseline]["is_correct"] for row in solution_rows]

    def count_examples_until_stop(seed):
        test = SequentialTest()
        shuffled_differences = random.Random(seed).sample(differences, len(differences))
        for example_count, difference in enumerate(shuffled_differences, 1):
            test.add(difference)
            if test.p_value <= 0.05:
                return example_count
        return len(differences)

    assert median(map(count_examples_until_stop, range(300))) == pytest.approx(expected_median, rel=0.15)


def test_stop_early_over_http_saves_four_fifths_of_calls(solutions_path, solution_rows):
    rows_by_question = {row["question"]: row for row in solution_rows}
    model_names = ("175b_finetuning", "175b_verification")

    def respond_with_solution(request):
        return rows_by_question[request.prompt][request.body["model"]]["solution"]

    with FakeEndpoint(respond_with_solution) as endpoint:
        targets = {name: make_priced_model_config(endpoint, name) for name in model_names}
        write_gsm8k_suite(solutions_path, targets)
        result = run_recorded_suite("--stop-early")

    comparison = get_comparison(result)
    assert result.exit_code == ExitCode.OK
    assert comparison["verdict"] == "better"
    assert comparison["stopped_early"] is True
    assert len(endpoint.requests) == len(model_names) * comparison["n"]
    assert comparison["n"] <= len(solution_rows) / 5
