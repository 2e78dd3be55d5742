"""Globs, queries, tables in memory and other tools' files, as datasets."""

import json
import os
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import duckdb
import openpyxl
import pandas
import polars
import pytest

from evalpond.core.errors import BadInput
from evalpond.core.template import SandboxedTemplate
from evalpond.datasets.dataset import Dataset
from evalpond.models.prompt import build_messages_from_inputs
from support.cli import invoke_cli
from support.requirements import require_dependency


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def get_inputs_and_references(dataset):
    return [(example.inputs, example.reference) for example in dataset]


def test_glob_reads_files_in_name_order():
    write_files({"[x]/b.csv": "q,Expected\nb,2", "[x]/a/z.csv": "expected,q\n1,a", "[x]/c.csv": "q,expected"})
    dataset = Dataset.from_value("[x]/**/*.csv")
    assert get_inputs_and_references(dataset) == [({"q": "a"}, "1"), ({"q": "b"}, "2")]
    assert [dataset.find_source_file(example) for example in dataset] == [
        Path("[x]/a/z.csv"),
        Path("[x]/b.csv"),
    ]


@pytest.mark.parametrize(
    ("second_file_text", "expected_message"),
    [
        ("id,q\n2,b\n3,c,d", "b.csv, line 3: this row has 3 cells"),
        ("id,q\n1,b", "b.csv, line 2: the id '1' is already used on line 2 of a.csv"),
        ("id,text\n2,b", "b.csv: its columns differ from those of a.csv: only one has q, text"),
    ],
)
def test_glob_with_invalid_file_reports_that_file(second_file_text, expected_message):
    write_files({"a.csv": "id,q\n1,a", "b.csv": second_file_text})
    with pytest.raises(BadInput, match=expected_message):
        Dataset.from_value("*.csv")


def test_run_with_invalid_example_in_glob_reports_its_file():
    suite = {"dataset": "in/*.csv", "evaluators": ["exact"], "targets": {"old": {"outputs": "out.csv"}}}
    write_files({"in/a.csv": "q,expected\na,1", "in/b.csv": "q,expected\nb,", "out.csv": "output\n1\n2"})
    write_files({"suite.yaml": json.dumps(suite)})
    assert "b.csv, line 2" in invoke_cli("run", "suite.yaml").stderr


def test_template_finds_column_by_normalized_name():
    write_files({"a.csv": "Question,Customer Name\nWhy?,Ada"})
    template = SandboxedTemplate("{{ question }} {{ Question }} {{ customer_name }}")
    assert template.render(Dataset.from_value("a.csv")[0].inputs) == "Why? Why? Ada"


def test_resume_with_query_over_same_run_reports_cause():
    suite = {
        "dataset": {"sql": "SELECT count(*) AS q FROM results"},
        "targets": {"t": {"function": "down:f"}},
    }
    write_files({"down.py": "def f(example): raise OSError", "suite.yaml": json.dumps(suite)})
    invoke_cli("run", "suite.yaml")
    assert "the run's own results" in invoke_cli("resume").stderr


def test_glob_without_matches_raises_bad_input():
    with pytest.raises(BadInput, match=r"\*\.csv: there is no such file"):
        Dataset.from_value("*.csv")


@pytest.fixture
def database_file():
    with duckdb.connect("cases.duckdb") as connection:
        connection.execute("CREATE TABLE t AS FROM (VALUES ('a', 1.10), ('b', NULL)) v(q, expected)")
    return "cases.duckdb"


def test_query_with_same_rows_has_same_version(database_file):
    dataset = Dataset.from_sql("FROM t", path=database_file)
    assert get_inputs_and_references(dataset) == [({"q": "a"}, "1.10"), ({"q": "b"}, None)]
    assert dataset.version == Dataset.from_sql("FROM t ORDER BY q DESC;", path=database_file).version


@pytest.mark.parametrize(
    ("sql", "expected_message"),
    [
        ("FROM t WHERE false", "returns no rows"),
        ("DROP TABLE t", "one SELECT"),
        ("FROM t; FROM t", "one SELECT"),
        ("SELECT nothing FROM t", "the query failed.*nothing"),
        ("SELECT error('late') AS q FROM t", "the query failed.*late"),
        ("SELECT q, q FROM t", "two columns are named 'q'"),
        ("FROM '../other.parquet'", "a file outside its source"),
        ("FROM sqlite_scan('cases.duckdb', 't')", "the query failed"),
    ],
)
def test_query_with_invalid_sql_reports_cause(database_file, sql, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        Dataset.from_sql(sql, path=database_file)


@pytest.mark.slow
def test_query_over_warehouse_turns_failures_into_dataset():
    failures_query = (
        "SELECT DISTINCT example_id AS id, inputs, reference FROM scorecard "
        "JOIN results r USING (experiment_id) "
        "JOIN examples USING (dataset_version, example_id) WHERE suite = 'first' AND NOT r.passed"
    )
    suite = {"evaluators": ["exact"], "targets": {"old": {"outputs": "out/*.csv"}}}
    write_files(
        {
            "cases.csv": "id,q,expected\n1,a,x\n2,b,1.10",
            "out/1.csv": "id,output\n1,x",
            "out/2.csv": "id,output\n2,wrong",
            "first.yaml": json.dumps(suite | {"dataset": "cases.csv"}),
            "again.yaml": json.dumps(suite | {"dataset": {"sql": failures_query}}),
        }
    )
    experiments = [
        invoke_cli("run", name, "--json").json["experiments"][0] for name in ("first", "again", "again")
    ]
    assert [(experiment["total"], experiment["failed"]) for experiment in experiments] == [
        (2, 1),
        (1, 1),
        (1, 1),
    ]
    assert experiments[1]["dataset_version"] == experiments[2]["dataset_version"]
    assert get_inputs_and_references(Dataset.from_sql(failures_query)) == [({"q": "b"}, "1.10")]


@pytest.mark.slow
def test_run_with_utf16_files_reads_outputs_from_workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["notes"])
    workbook.create_sheet("Answers").append(["output"])
    workbook["Answers"].append(["café"])
    workbook.save("out.xlsx")
    files = {
        "suite.yaml": "dataset: cases.csv\nprompt: {file: p.txt}\nevaluators: [exact]\n"
        "targets: {old: {outputs: out.xlsx, sheet: Answers}}\n",
        "cases.csv": "q\texpected\nWhere?\tcafé\n",
        "p.txt": "Say: {{ q }}\n",
        ".env": "EVALPOND_HOME=dépôt\n",
    }
    for name, text in files.items():
        Path(name).write_text(text, "utf-16", newline="\r\n")
    try:
        assert invoke_cli("run", "suite.yaml", "--json").json["experiments"][0]["passed"] == 1
    finally:
        assert os.environ.pop("EVALPOND_HOME") == "dépôt"


def test_pandas_frame_with_missing_values_has_blank_cells():
    columns = {
        "q": [{"a": 1}, "text"],
        "day": pandas.to_datetime(["2024-01-02", None]),
        "expected": [4, None],
    }
    frame = pandas.DataFrame(
        columns | {"tags": pandas.array([pandas.NA, "t"])}, pandas.Index([7, 8], name="id")
    )
    dataset = Dataset.from_value(frame)
    assert [(example.id, example.tags, json.dumps(example.reference)) for example in dataset] == [
        ("7", (), "4"),
        ("8", ("t",), "null"),
    ]
    assert [example.inputs for example in dataset] == [
        {"q": {"a": 1}, "day": "2024-01-02T00:00:00"},
        {"q": "text", "day": None},
    ]


def test_polars_lazy_frame_with_nan_has_blank_reference():
    lazy_frame = polars.LazyFrame({"q": ["a", "b"], "expected": [float("nan"), 0.5]})
    assert get_inputs_and_references(Dataset.from_value(lazy_frame)) == [
        ({"q": "a"}, None),
        ({"q": "b"}, 0.5),
    ]


MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Capital?"}]


@pytest.mark.parametrize(
    "record",
    [
        {"input": MESSAGES, "target": ["Paris", "paris"], "id": 1, "metadata": {"level": 2}},
        {"input": MESSAGES, "ideal": ["Paris", "paris"]},
        {"inputs": {"messages": MESSAGES}, "reference": ["Paris", "paris"]},
    ],
)
def test_other_tools_format_loads_without_mapping(record):
    write_files({"samples.jsonl": json.dumps(record)})
    [example] = Dataset.from_value("samples.jsonl")
    assert (build_messages_from_inputs(example.inputs), example.reference) == (MESSAGES, ["Paris", "paris"])


HUGGING_FACE_SCRIPT = """
from evalpond import Dataset
from evalpond.core.errors import BadInput
from evalpond.datasets.mapping import ColumnMapping

def read_references(**mapping):
    try:
        return [example.reference for example in Dataset.from_mapping(ColumnMapping.parse(mapping))]
    except BadInput as error:
        return error.message

assert read_references(huggingface="quiz", split="test") == ["no"]
assert "several splits: train, test" in read_references(huggingface="quiz")

import datasets

labeled_dataset = datasets.Dataset.from_dict({"q": ["a"], "answer": [1]})
labeled_dataset = labeled_dataset.cast_column("answer", datasets.ClassLabel(names=["A", "B"]))
labeled_dataset.save_to_disk("saved")
assert read_references(huggingface="saved") == ["B"]
assert Dataset.from_value(labeled_dataset)[0].reference == "B"
"""


@pytest.mark.slow
def test_hugging_face_source_with_shadowing_package_loads():
    require_dependency(list(distributions(name="datasets")), "the huggingface extra")
    row_template = '{"q": "a", "answer": "%s"}'
    write_files(
        {
            "datasets/__init__.py": "",
            "quiz/train.jsonl": row_template % "yes",
            "quiz/test.jsonl": row_template % "no",
        }
    )
    offline_environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path("cache").resolve())}
    subprocess.run([sys.executable, "-c", HUGGING_FACE_SCRIPT], env=offline_environment, check=True)
