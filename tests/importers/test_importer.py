from pathlib import Path

import pytest

from evalpond.core.summary import ExitCode
from support.cli import invoke_cli, query_rows

SAMPLES = [{"input": "q", "target": "a"}]


def test_import_to_second_directory_chooses_different_name(import_records):
    first_suite = import_records("samples.jsonl", SAMPLES, output_directory="one")
    second_suite = import_records("samples.jsonl", SAMPLES, output_directory="two")
    assert first_suite.name != second_suite.name


def test_import_to_existing_suite_does_not_overwrite(import_records):
    import_records("samples.jsonl", SAMPLES)
    Path("out/suite.yaml").write_text("edited")

    assert invoke_cli("import", "samples.jsonl", "--to", "out").exit_code == ExitCode.BAD_INPUT
    assert Path("out/suite.yaml").read_text() == "edited"


@pytest.mark.parametrize(
    ("file_name", "text", "expected_message"),
    [
        ("a.yaml", "other: 1", "--from"),
        ("a.js", "x", "runs no code"),
        ("a.yaml", "tests: file://gone.csv", "no such file"),
        ("a.yaml", "tests: file://make.py", "is code"),
        ("a.yaml", "tests: [{vars: {$ref: '#/tests'}}]", "nest too deep"),
        ("a.yaml", "tests: [3]", "should be a mapping"),
        ("a.yaml", "tests: [{threshold: high}]", "should be a number"),
        ("a.jsonl", '{"id": 1, "input": "a"}\n{"id": 1, "input": "b"}', "would not load"),
    ],
)
def test_import_of_invalid_source_writes_nothing(file_name, text, expected_message):
    Path(file_name).write_text(text)

    result = invoke_cli("import", file_name, "--to", "out")

    assert result.exit_code == ExitCode.BAD_INPUT
    assert not Path("out").exists()
    assert file_name in result.stderr
    assert expected_message in result.stderr


def test_from_option_overrides_format_detection(import_records):
    suite = import_records(
        "samples.jsonl", [{"input": "q", "ideal": "a", "target": "b"}], "--from", "inspect"
    )
    assert suite.dataset[0].reference == "b"


@pytest.mark.parametrize("column", ["target", "ideal"])
def test_reference_list_matches_any_item_unless_one_is_blank(import_records, run_with_output, column):
    import_records("samples.jsonl", [{"input": "a", column: [4, 5]}, {"input": "b", column: ["", "5"]}])

    run_with_output("5", "-t", "openai:m")

    rows = query_rows(
        "select inputs->>'input' as input, passed from results join examples using (example_id)"
    )
    assert {row["input"]: row["passed"] for row in rows} == {"a": True, "b": False}
