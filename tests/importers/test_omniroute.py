import pytest

from evalpond.core.summary import ExitCode
from support.cli import query_rows


def make_case(strategy, value, **fields):
    case_input = {"messages": [{"role": "user", "content": "q"}]}
    return {"name": "n", "input": case_input, "expected": {"strategy": strategy, "value": value}, **fields}


def test_strategies_keep_their_outcomes(import_records, run_with_output):
    cases = [
        make_case("contains", "YES"),
        make_case("exact", "yes"),
        make_case("regex", "^Y"),
        make_case("custom", "x"),
    ]
    import_records("suite.json", [{"suite": {"name": "Mine", "cases": cases}}])

    run = run_with_output("Yes")

    assert run.exit_code == ExitCode.GATE_FAILED
    assert [row["passed"] for row in query_rows("from results order by example_id")] == [
        True,
        False,
        True,
        False,
    ]


@pytest.mark.slow
def test_cases_call_their_model_or_omniroute_default(import_records, run_with_output):
    import_records(
        "suite.json", [{"cases": [make_case("exact", "a", model="custom"), make_case("exact", "a")]}]
    )

    requests = run_with_output("a").requests

    assert {request.body["model"] for request in requests} == {"custom", "gpt-4o"}
    assert {request.body["max_tokens"] for request in requests} == {512}


@pytest.mark.slow
@pytest.mark.parametrize(("output", "outcome"), [("by default", "failed"), ("def f():", "passed")])
def test_expected_value_keeps_trailing_space(import_records, run_with_output, output, outcome):
    import_records("suite.json", [{"cases": [make_case("contains", "def "), make_case("regex", "def ")]}])
    assert run_with_output(output).experiment[outcome] == 2
