import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from evalpond.core.summary import ExitCode
from support.cli import invoke_cli, make_model_config, query_rows, write_suite
from support.endpoint import FakeEndpoint
from support.shared_project import isolate_project

pytestmark = pytest.mark.xdist_group("calibration")

# Outputs and their labels. Each output is also the score that the judge assigns to it.
ROWS = [
    ("0.9", "Yes"),
    ("0.8", " PASS "),
    ("0.7", "✓"),
    ("0.6", "no"),
    ("0.55", "0"),
    ("0.1", "False"),
    ("0.3", ""),
]
JUDGE_CONFIG = {"type": "judge", "name": "helpful", "criteria": "Helps"}


def respond_with_output_as_score(request):
    return json.dumps({"reason": "So.", "score": re.search(r"<answer-\w+>\n(.*)\n", request.prompt)[1]})


def write_rows(rows, header="question,output,label"):
    lines = [header, *(f"q{index},{output},{label}" for index, (output, label) in enumerate(rows))]
    Path("cases.csv").write_text("\n".join(lines), "utf-8")


def write_project(endpoint):
    write_suite("evalpond.yaml", judge=make_model_config(endpoint, price={"input": 1000, "output": 0}))
    write_rows(ROWS)
    write_suite(dataset="cases.csv", evaluators=[JUDGE_CONFIG, "exact"])


def run_calibrate(*options):
    return invoke_cli("calibrate", "suite.yaml", *options)


@pytest.fixture
def judge_endpoint():
    with FakeEndpoint(respond_with_output_as_score) as endpoint:
        write_project(endpoint)
        yield endpoint


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    """One calibration on `ROWS`."""
    with pytest.MonkeyPatch.context() as patch, FakeEndpoint(respond_with_output_as_score) as endpoint:
        isolate_project(patch, tmp_path_factory.mktemp("project"))
        write_project(endpoint)
        return SimpleNamespace(
            json=run_calibrate("--json").json,
            request_count=len(endpoint.requests),
            calibration_rows=query_rows("SELECT evaluator, agreed FROM calibrations"),
            experiment_rows=query_rows("FROM experiments"),
        )


def test_calibrate_judges_only_labeled_examples(calibration):
    assert calibration.json["n"] == 6
    assert calibration.json["unlabelled"] == 1
    assert calibration.request_count == 6


def test_calibrate_computes_agreement_metrics(calibration):
    assert calibration.json["agreed"] == 4
    assert calibration.json["kappa"] == pytest.approx(1 / 3)
    assert calibration.json["true_positive_rate"] == pytest.approx(1)
    assert calibration.json["true_negative_rate"] == pytest.approx(1 / 3)


def test_calibrate_finds_best_threshold(calibration):
    assert calibration.json["best_threshold"] == 0.65
    assert calibration.json["best_threshold_agreement"] == 1


def test_calibrate_lists_most_confident_disagreement_first(calibration):
    assert [disagreement["output"] for disagreement in calibration.json["disagreements"]] == ["0.6", "0.55"]


def test_calibrate_stores_calibration_but_no_experiment(calibration):
    assert calibration.calibration_rows == [{"evaluator": "helpful", "agreed": 4}]
    assert calibration.experiment_rows == []


def test_calibrate_without_json_prints_disagreements(judge_endpoint):
    assert "labeled fail, judged pass" in run_calibrate().stdout


@pytest.mark.parametrize(
    ("output_column", "label_column"), [("reply", "Ann's view"), ("answer", "label"), ("reply", "expected")]
)
def test_judge_prompt_omits_label_or_output_as_input_or_reference(
    judge_endpoint, output_column, label_column
):
    write_rows(ROWS, f"question,{output_column},{label_column}")
    assert run_calibrate("--output", output_column, "--label", label_column).exit_code == ExitCode.OK
    section_names = {
        tuple(re.findall(r"^<([a-z-]+)-\w{16}>", request.prompt, re.M)) for request in judge_endpoint.requests
    }
    assert section_names == {("criteria", "input", "answer")}


def test_calibrate_reads_labels_from_recorded_outputs_file(judge_endpoint):
    examples = [{"question": f"q{index}"} for index in range(len(ROWS))]
    write_suite(examples=examples, evaluators=[JUDGE_CONFIG], targets={"logged": {"outputs": "cases.csv"}})
    assert run_calibrate("--json").json["agreed"] == 4


def test_calibrate_reads_labels_from_inline_examples(judge_endpoint):
    examples = [{"question": "?", "output": output, "metadata": {"label": label}} for output, label in ROWS]
    write_suite(examples=examples, evaluators=[JUDGE_CONFIG])
    assert run_calibrate("--json").json["agreed"] == 4


@pytest.mark.parametrize(
    ("rows", "options", "expected_message"),
    [
        ([*ROWS, ("0.2", "maybe")], [], "line 9: the label 'maybe'"),
        ([("0.2", "")], [], "is blank"),
        (ROWS, ["--label", "lable"], "Did you mean 'label'"),
        (ROWS, ["--judge", "helpfull"], "Did you mean 'helpful'"),
        (ROWS, ["-t", "openai:model"], "not a target of recorded outputs"),
        (ROWS, ["--output", "output", "--output", "question"], "one output"),
    ],
)
def test_calibrate_with_invalid_input_fails_before_any_call(judge_endpoint, rows, options, expected_message):
    write_rows(rows)
    result = run_calibrate(*options)
    assert result.exit_code == ExitCode.BAD_INPUT
    assert expected_message in result.stderr
    assert judge_endpoint.requests == []


def test_calibrate_with_exhausted_budget_stores_nothing_until_resumed(judge_endpoint):
    write_rows(ROWS[:6] * 5)
    assert run_calibrate("--budget", 0.1).exit_code == ExitCode.BROKEN
    assert query_rows("FROM calibrations") == []
    assert len(judge_endpoint.requests) < 15
    assert run_calibrate("--json").json["n"] == 30
    assert len(judge_endpoint.requests) == 30


def test_calibrate_with_unparsable_verdict_counts_error(judge_endpoint):
    write_rows([*ROWS, ("unsure", "no")])
    result = run_calibrate("--json")
    assert result.exit_code == ExitCode.BROKEN
    assert result.json["n"] == 6
    assert result.json["errors"] == 1


@pytest.mark.slow
def test_reports_with_renamed_judge_show_its_latest_calibration(judge_endpoint):
    run_calibrate()
    write_rows(ROWS[:5])
    run_calibrate()
    evaluators = [JUDGE_CONFIG | {"name": "renamed"}, JUDGE_CONFIG | {"criteria": "Something else"}]
    targets = {"t": {"outputs": "cases.csv"}}
    write_suite("other.yaml", dataset="cases.csv", evaluators=evaluators, targets=targets)

    run_stdout = invoke_cli("run", "other.yaml").stdout
    report_html = Path(run_stdout.rpartition("Report: ")[2].strip()).read_text()
    for text in run_stdout, invoke_cli("show", "other/t").stdout, report_html:
        assert "renamed agreed with 3 of 5 labels" in text
        assert "helpful agreed" not in text
