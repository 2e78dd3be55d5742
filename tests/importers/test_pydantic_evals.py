import pytest

from support.cli import invoke_cli, query_rows
from support.requirements import require_shared_data

DATASET_PATH = "pydantic-evals/time_range_v2.yaml"


@pytest.fixture
def import_case(import_records):
    """A function that imports a dataset with one case, and returns its example and its evaluator."""

    def import_case(**case):
        suite = import_records("dataset.json", [{"cases": [{"inputs": "q", **case}]}])
        [example], [evaluator] = suite.dataset, suite.evaluators
        return example, evaluator

    return import_case


def test_custom_evaluators_become_todo(import_file):
    suite = import_file(require_shared_data(DATASET_PATH))

    assert len(suite.dataset) == 10
    assert suite.gate.min_pass_rate == 1
    assert [(evaluator.name, evaluator.type) for evaluator in suite.evaluators] == [
        ("LLMJudge", "judge"),
        ("ValidateTimeRange", "todo"),
        ("UserMessageIsConcise", "todo"),
    ]


def test_unsupported_evaluators_are_reported():
    result = invoke_cli("import", require_shared_data(DATASET_PATH), "--to", "out")
    for name in ("ValidateTimeRange", "UserMessageIsConcise", "AgentCalledTool", "IsInstance"):
        assert name in result.stdout


def test_builtin_evaluators_keep_their_outcomes(import_records, run_with_output):
    evaluators = [
        {"Contains": "yes"},
        {"Contains": {"value": "yes", "case_sensitive": False}},
        {"Equals": "Yes"},
        {"MaxDuration": 60},
    ]
    case = {"inputs": "q", "expected_output": "No", "evaluators": evaluators}
    import_records("dataset.json", [{"cases": [case], "evaluators": ["EqualsExpected"]}])

    run_with_output("Yes", "-t", "openai:m")

    assert {row["evaluator"]: row["passed"] for row in query_rows("from scores")} == {
        "EqualsExpected": False,
        "Contains": False,
        "Contains_2": True,
        "Equals": True,
        "MaxDuration": True,
    }


def test_equals_expected_with_empty_list_becomes_json_match(import_case):
    example, evaluator = import_case(expected_output=[], evaluators=["EqualsExpected"])
    assert example.reference == []
    assert evaluator.type == "json_match"


def test_max_duration_in_iso_format_becomes_milliseconds(import_case):
    _, evaluator = import_case(evaluators=[{"MaxDuration": "PT1.5S"}])
    assert evaluator.max_ms == 1500


def test_contains_on_object_becomes_todo(import_case):
    _, evaluator = import_case(expected_output={"k": "cat"}, evaluators=[{"Contains": "cat"}])
    assert evaluator.type == "todo"
