from pathlib import Path
from types import SimpleNamespace

import pytest

import evalpond
from evalpond import BadInput, Output, Usage
from evalpond.core.summary import ExitCode
from support.arithmetic_suite import (
    JUDGE_CONFIG,
    count_calls_by_model,
    respond_with_sum,
    update_arithmetic_suite,
    write_arithmetic_suite,
)
from support.cli import invoke_cli, query_rows
from support.endpoint import FakeEndpoint, FakeResponse
from support.shared_project import enter_shared_project

FULL_OUTPUT = Output(
    "yes",
    parsed={"a": [1]},
    tool_calls=[{"name": "find", "arguments": {"q": 1}}],
    contexts=["page"],
    messages=[{"role": "user", "content": "hi"}],
    usage=Usage(3, 4),
    model="mine",
    cost_usd=0.5,
    latency_ms=12.0,
    trace_id="t1",
    metadata={"k": None},
)


@pytest.fixture(scope="module")
def suite_rescore(tmp_path_factory):
    """A run with two repeats, rescored after its evaluator and one reference changed."""
    with enter_shared_project(tmp_path_factory):
        with FakeEndpoint(lambda request: f"It is {respond_with_sum(request)}.") as endpoint:
            write_arithmetic_suite(endpoint)
            run = evalpond.run("sums.yaml", quiet=True, repeats=2)
        update_arithmetic_suite(evaluators=["numeric"])
        Path("sums.csv").write_text(Path("sums.csv").read_text().replace("3+3,6", "3+3,7"))
        return SimpleNamespace(
            original_cost_usd=run.experiments[0].cost_usd,
            result=invoke_cli("rescore", run.run_id, "--json"),
            experiment_rows=query_rows("SELECT version, passed FROM experiments ORDER BY version"),
        )


@pytest.fixture(scope="module")
def python_rescore(tmp_path_factory):
    """A run of a function that returned `FULL_OUTPUT` and then raised, rescored from Python."""
    scored_outputs = []

    def return_or_raise(example):
        return FULL_OUTPUT if example.inputs["input"] == "valid" else 1 / 0

    def record_output(output):
        scored_outputs.append(output)
        return True

    with enter_shared_project(tmp_path_factory):
        experiment = evalpond.evaluate(
            [{"input": "valid"}, {"input": "invalid"}], return_or_raise, quiet=True
        )
        run = evalpond.rescore(experiment.run_id, [record_output], quiet=True)
        return SimpleNamespace(scored_outputs=scored_outputs, results=list(run.experiments[0].results))


def test_rescore_uses_current_suite(suite_rescore):
    [experiment] = suite_rescore.result.json["experiments"]
    assert suite_rescore.result.exit_code == ExitCode.OK
    assert experiment["total"] == 20
    assert experiment["passed"] == 18


def test_rescore_stores_new_version(suite_rescore):
    assert suite_rescore.result.json["experiments"][0]["version"] == 2
    assert suite_rescore.experiment_rows == [{"version": 1, "passed": 0}, {"version": 2, "passed": 18}]


def test_rescore_keeps_target_cost(suite_rescore):
    [experiment] = suite_rescore.result.json["experiments"]
    assert experiment["cost_usd"] == pytest.approx(suite_rescore.original_cost_usd)


@pytest.mark.slow
def test_rescore_with_changed_inputs_uses_stored_examples():
    with FakeEndpoint(respond_with_sum) as endpoint:
        write_arithmetic_suite(endpoint)
        run = evalpond.run("sums.yaml", quiet=True, limit=4)
    Path("sums.csv").write_text("question,expected\nsomething else,1\n")

    [experiment] = evalpond.rescore(run.run_id, quiet=True).experiments

    assert experiment.passed == experiment.total == 4
    assert experiment.partial is True
    assert experiment.dataset_version == run.experiments[0].dataset_version
    assert [result.output.text for result in experiment.results] == ["0", "2", "4", "6"]


def test_rescore_passes_every_output_field_to_evaluator(python_rescore):
    assert python_rescore.scored_outputs == [FULL_OUTPUT]


def test_rescore_keeps_target_errors(python_rescore):
    assert [result.outcome for result in python_rescore.results] == ["passed", "error"]
    assert "ZeroDivisionError" in python_rescore.results[1].error


def test_rescore_of_python_run_without_evaluators_is_rejected():
    experiment = evalpond.evaluate([{"input": "a"}], lambda example: "a", quiet=True)
    with pytest.raises(BadInput, match="only Python has its evaluators"):
        evalpond.rescore(experiment.run_id)


@pytest.mark.slow
def test_resume_of_rescore_with_judge_errors_does_not_call_target():
    def fail_judge_requests(request):
        return FakeResponse(502) if request.body["model"] == "grader" else respond_with_sum(request)

    with FakeEndpoint(fail_judge_requests) as endpoint:
        write_arithmetic_suite(endpoint, 3)
        run = evalpond.run("sums.yaml", quiet=True)
        update_arithmetic_suite(evaluators=[JUDGE_CONFIG])
        assert evalpond.rescore(run.run_id, quiet=True).exit_code == ExitCode.BROKEN
        endpoint.handler = respond_with_sum
        [experiment] = evalpond.resume(quiet=True).experiments

    assert experiment.passed == 3
    assert count_calls_by_model(endpoint) == {"main": 3, "grader": 6}
