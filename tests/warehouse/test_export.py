import csv
import io
import json
from pathlib import Path

import duckdb
import pytest

import evalpond
from evalpond.core.summary import ExitCode
from evalpond.warehouse import export
from support.cli import invoke_cli, make_echo_examples
from support.echo_suite import write_echo_suite
from support.shared_project import enter_shared_project

pytestmark = pytest.mark.xdist_group("export")

TABULAR_FILE_NAMES = ["a.jsonl", "a.csv", "a.parquet"]
ALL_FILE_NAMES = ["a.json", *TABULAR_FILE_NAMES]
MULTILINE_OUTPUT = 'a,"b"\nc'
FORMULAS = ["=2+3", "@team", "+A1", "-A1", " =1", "\tx"]


def read_exported_rows(path):
    if path.suffix == ".parquet":
        return duckdb.read_parquet(str(path)).to_arrow_table().to_pylist(maps_as_pydicts="strict")
    with path.open(newline="", encoding="utf-8") as file:
        if path.suffix == ".json":
            return json.load(file)["results"]
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


@pytest.fixture(scope="module")
def exported_project(tmp_path_factory):
    """A project with a run of 12 examples and 2 repeats, exported to `ALL_FILE_NAMES` in several windows."""
    with enter_shared_project(tmp_path_factory) as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, "RESULTS_PER_WINDOW", 10)
        write_echo_suite(output_overrides={"e1": MULTILINE_OUTPUT})
        invoke_cli("run", "suite.yaml", "--repeats", 2)
        for file_name in ALL_FILE_NAMES:
            assert invoke_cli("export", "-o", file_name).exit_code == ExitCode.OK
    return directory


@pytest.fixture(scope="module")
def formula_exports(tmp_path_factory):
    """The rows, by format, of a run whose ids, names, outputs and reasons look like spreadsheet formulas."""
    texts = [*FORMULAS, "-5"]
    examples = [{"id": f"={index}", "input": text, "reference": text} for index, text in enumerate(texts)]

    def score_output(output):
        return evalpond.Score(-0.2, False, "=why")

    score_output.__name__ = '=de"lta'
    with enter_shared_project(tmp_path_factory):
        evalpond.evaluate(
            examples, lambda example: example.inputs["input"], [score_output], name="@bot", quiet=True
        )
        return {
            "csv": list(csv.DictReader(io.StringIO(invoke_cli("export", "--format", "csv").stdout))),
            "json": invoke_cli("export").json["results"],
        }


@pytest.mark.parametrize("file_name", ALL_FILE_NAMES)
def test_export_orders_rows_by_position_then_repeat(exported_project, file_name):
    rows = read_exported_rows(exported_project / file_name)
    expected_keys = [(f"e{index}", repeat) for index in range(12) for repeat in (0, 1)]
    assert [(row["example_id"], int(row["repeat"])) for row in rows] == expected_keys


@pytest.mark.parametrize("file_name", ALL_FILE_NAMES)
def test_export_row_has_output_with_its_scores(exported_project, file_name):
    row = read_exported_rows(exported_project / file_name)[2]
    scores = json.loads(row["scores"]) if file_name == "a.csv" else row["scores"]
    assert row["output"] == MULTILINE_OUTPUT
    assert scores["exact"]["score"] == 0
    assert scores["exact"]["passed"] is False


@pytest.mark.parametrize("file_name", TABULAR_FILE_NAMES)
def test_tabular_export_row_has_joined_columns(exported_project, file_name):
    row = read_exported_rows(exported_project / file_name)[2]
    assert row["suite"] == "suite"
    assert row["target"] == "bot"
    assert row["reference"].strip('"') == "text 1"
    assert "text 1" in str(row["inputs"])


def test_csv_export_escapes_formulas_but_not_numbers(formula_exports):
    rows = formula_exports["csv"]
    assert [row["output"] for row in rows] == [*(f"'{formula}" for formula in FORMULAS), "-5"]
    cells = [cell for row in rows for cell in (*row, *row.values())]
    assert {cell for cell in cells if cell.strip().startswith(tuple("=+-@"))} == {"-0.2", "-5"}
    assert rows[0]['score.=de"lta'] == "-0.2"


def test_json_export_does_not_escape_formulas(formula_exports):
    assert [row["output"] for row in formula_exports["json"]] == [*FORMULAS, "-5"]


def test_to_json_equals_export_command():
    output = evalpond.Output("a\x00😀", parsed={"n": 2**70}, contexts=["c"], metadata={"k": [1.5]})
    examples = make_echo_examples(3)
    experiment = evalpond.evaluate(examples, lambda example: output, ["exact"], limit=2, quiet=True)
    assert experiment.to_json("one.json") == invoke_cli("export", experiment.id).stdout
    assert experiment.run.to_json() == invoke_cli("export").stdout


def test_export_to_unknown_extension_requires_format(exported_project, monkeypatch):
    monkeypatch.setenv("EVALPOND_HOME", str(exported_project / ".evalpond"))
    assert invoke_cli("export", "-o", "a.txt").exit_code == ExitCode.BAD_INPUT
    assert invoke_cli("export", "-o", "a.txt", "--format", "jsonl").exit_code == ExitCode.OK
    assert len(read_exported_rows(Path("a.txt"))) == 24
