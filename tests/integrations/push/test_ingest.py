"""Pushes to evalpond's web server, from evalpond and from the jangada-ai client."""

import copy
import json
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest
from jangada_ai import eval as jangada

from evalpond import evaluate
from evalpond.core.summary import ExitCode
from evalpond.evaluators import exact
from support.cli import invoke_cli, make_echo_examples, make_model_config, query_rows, write_suite
from support.echo_suite import make_incorrect_outputs, write_echo_suite
from support.endpoint import FakeEndpoint, FakeResponse
from support.shared_project import isolate_project
from support.web import serve_web_in_process

pytestmark = pytest.mark.xdist_group("push")

RESULT = {"inputs": {"q": 1}, "output": "a", "reference": None, "scores": [], "latencyMs": 3}
SCORE = {"evaluatorKey": "e", "score": 1}
RECORDED_TARGET = {"outputs": "suite.jsonl", "column": "text"}


@contextmanager
def serve_project(directory):
    """Serve the project in `directory`, and configure both push clients to use it."""
    with pytest.MonkeyPatch.context() as patch:
        isolate_project(patch, directory)
        with serve_web_in_process() as server:
            for url_variable, key_variable in (
                ("EVALPOND_PUSH_URL", "EVALPOND_PUSH_KEY"),
                ("JANGADA_OBSERVABILITY_ENDPOINT", "JANGADA_OBSERVABILITY_API_KEY"),
            ):
                patch.setenv(url_variable, server.url)
                patch.setenv(key_variable, server.token)
            yield server


@pytest.fixture
def server(tmp_path):
    with serve_project(tmp_path) as server:
        yield server


@pytest.fixture
def call_in_receiver(server, tmp_path):
    """Change to a sending project, and yield a function that makes a call in the receiving project."""

    def call_function(function, *args):
        with chdir(tmp_path):
            return function(*args)

    (tmp_path / "sender").mkdir()
    with chdir(tmp_path / "sender"):
        yield call_function


@pytest.fixture(scope="module")
def jangada_directory(tmp_path_factory):
    """A project that has received one push from the jangada-ai client, with a target error and a NaN."""
    evaluators = [
        jangada.Evaluator.fn("size", lambda output, reference: output),
        jangada.Evaluator.fn("flaky", lambda output, reference: float("nan") if output == 12 else -1),
    ]
    examples = [{"inputs": {"divisor": divisor}, "reference": divisor} for divisor in (1, 2, 0, 2)]
    directory = tmp_path_factory.mktemp("jangada")
    with serve_project(directory):
        experiment = jangada.evaluate(
            jangada.Dataset(examples, name="division"),
            lambda example: 12 // example.inputs["divisor"],
            evaluators,
            name="v",
            push=True,
            target_info={"model": "m"},
        )
    assert experiment.pushed is True
    assert experiment.push_error is None
    return directory


@pytest.fixture
def jangada_project(jangada_directory, monkeypatch):
    monkeypatch.chdir(jangada_directory)


def echo_input(example):
    return example.inputs["input"]


def evaluate_echo(**options):
    return evaluate(make_echo_examples(2), echo_input, [exact()], **options)


def list_table_files(server):
    return sorted((server.app_state.warehouse.directory / "tables").glob("*/*"))


def show_latest_run():
    """Return the JSON of the latest run without its report's path, which depends on the project."""
    return invoke_cli("show", "--json").json | {"report": ""}


def test_jangada_push_has_metrics_computed_from_results(jangada_project):
    [experiment] = invoke_cli("list", "--json").json
    expected_fields = {
        "suite": "division",
        "target": "v",
        "total": 4,
        "errors": 1,
        "eval_errors": 1,
        "no_verdict": 2,
    }
    expected_fields |= dict.fromkeys(["passed", "pass_rate", "cost_usd", "eval_cost_usd", "total_ms"])
    assert {name: experiment[name] for name in expected_fields} == expected_fields
    assert {name: score["mean"] for name, score in experiment["scores"].items()} == {"size": 8, "flaky": -1}
    assert {name: score["n"] for name, score in experiment["scores"].items()} == {"size": 3, "flaky": 2}


def test_jangada_push_stores_outputs_without_outcome(jangada_project):
    rows = query_rows("SELECT output, passed FROM results ORDER BY position")
    assert rows == [{"output": output, "passed": None} for output in ("12", "6", None, "6")]


def test_jangada_push_populates_views(jangada_project):
    expected_row_counts = {"datasets": 1, "examples": 4, "scores": 6, "metrics": 2, "scorecard": 1}
    assert {view: len(query_rows(f"FROM {view}")) for view in expected_row_counts} == expected_row_counts


def test_jangada_push_stores_target_info(jangada_project):
    assert query_rows("SELECT config ->> '$.target.model' AS model FROM experiments") == [{"model": "m"}]


def test_jangada_push_report_includes_target_error(jangada_project):
    report_path = Path(invoke_cli("show", "division/v", "--json").json["report"])
    assert "ZeroDivisionError" in report_path.read_text()


def test_jangada_push_works_with_other_commands(jangada_project):
    assert invoke_cli("show").exit_code == ExitCode.OK
    assert invoke_cli("compare", "division/v", "division/v").exit_code == ExitCode.OK
    invoke_cli("export", "division/v", "-o", "pushed.json")
    assert invoke_cli("compare", "pushed.json", "division/v").exit_code == ExitCode.OK


@pytest.mark.slow
def test_jangada_push_gets_new_version_only_if_changed(server):
    bodies = [{"name": "bot", "runs": [RESULT | {"output": output}]} for output in "aab"]
    versions = [server.client.post("/v1/experiments", json=body).json()["version"] for body in bodies]
    assert versions == [1, 1, 2]
    assert len(query_rows("FROM results")) == 2


def test_jangada_push_accepts_any_json_as_input_or_output(server):
    outputs = [
        {"text": "hi", "parsed": [1]},
        {"text": "a", "more": 1},
        None,
        "cut \ud83d",
        "<think>x</think>",
    ]
    results = [
        RESULT | {"inputs": inputs, "output": output}
        for inputs, output in zip([None, "", [], {}, 0], outputs, strict=True)
    ]
    results[0]["scores"] = [{"evaluatorKey": "pass_rate", "score": 7}]
    assert server.client.post("/v1/experiments", content=json.dumps({"runs": results})).status_code == 200
    texts = [row["output"] for row in query_rows("SELECT output FROM results ORDER BY position")]
    assert texts == ["hi", '{"text": "a", "more": 1}', "null", "cut ?", "<think>x</think>"]
    assert query_rows("SELECT metric, mean FROM metrics") == [{"metric": "pass_rate_score", "mean": 7}]


def test_push_without_results_succeeds_without_storing(server):
    files_before = list_table_files(server)
    response = server.client.post("/v1/experiments", json={"name": "empty", "runs": []})
    assert response.status_code == 200
    assert response.json()["id"] is None
    assert list_table_files(server) == files_before


def test_push_with_malformed_body_is_rejected_without_storing(server):
    def make_body(**result_changes):
        return json.dumps({"runs": [RESULT, RESULT | result_changes]})

    expected_messages_by_body = {
        "{": "not JSON",
        b"\xff": "not JSON",
        "[]": "JSON object",
        f'{{"runs": {"[" * 5000}{"]" * 5000}}}': "nest",
        "{}": "runs",
        '{"evalpond": 1}': "not a run exported",
        make_body(inputs=json.loads("[" * 102 + "]" * 102)): "nest",
        make_body(latencyMs=-1): "runs.1.latencyMs",
        make_body(scores=[SCORE, SCORE]): "duplicate `evaluatorKey`",
        **{
            make_body(scores=[SCORE | {"score": invalid_score}]): "runs.1.scores.0.score"
            for invalid_score in (None, "1", float("nan"), 1e308, 10**400)
        },
    }
    files_before = list_table_files(server)
    for body, expected_message in expected_messages_by_body.items():
        response = server.client.post("/v1/experiments", content=body)
        assert response.status_code == 400, response.text
        assert expected_message in response.text
    assert list_table_files(server) == files_before


@pytest.mark.slow
def test_push_with_corrupt_export_stores_no_experiment(server, call_in_receiver):
    invoke_cli("run", write_echo_suite(2, targets=dict.fromkeys("ab", RECORDED_TARGET)))
    invoke_cli("export", "-o", "run.json")
    export, files_before = json.loads(Path("run.json").read_text()), list_table_files(server)
    for table, changes in [
        ("experiments", {"pass_rate": None}),
        ("experiments", {"pass_rate_ci": ["NaN", 1]}),
        ("experiments", {"created_at": "0001-01-01T00:00:00+05:00"}),
        ("results", {"latency_ms": "slow"}),
        ("comparisons", {"n": 10**30}),
    ]:
        corrupt_export = copy.deepcopy(export)
        corrupt_export[table][-1].update(changes)
        assert server.client.post("/v1/experiments", json={"evalpond": corrupt_export}).status_code == 400
    assert list_table_files(server) == files_before


@pytest.mark.slow
def test_push_between_projects_is_lossless(call_in_receiver):
    write_echo_suite(
        output_overrides=make_incorrect_outputs(3),
        targets=dict.fromkeys("abc", RECORDED_TARGET),
        gate={"min_pass_rate": 1},
    )
    result = invoke_cli("run", "suite.yaml", "--repeats", 2, "--push", "--json")
    assert result.exit_code == ExitCode.GATE_FAILED
    assert [experiment["pushed"] for experiment in result.json["experiments"]] == [True] * 3
    assert [experiment["push_error"] for experiment in result.json["experiments"]] == [None] * 3
    views = {"datasets", "examples", "experiments", "results", "scores", "metrics", "comparisons"}
    selects = [f"SELECT '{view}' AS view_name, to_json(v) FROM {view} AS v" for view in views]
    query = f"{' UNION ALL '.join(selects)} ORDER BY ALL"
    sender_rows = query_rows(query)
    assert {row["view_name"] for row in sender_rows} == views
    assert call_in_receiver(query_rows, query) == sender_rows
    assert call_in_receiver(show_latest_run) == show_latest_run()


@pytest.mark.slow
def test_repeated_push_leaves_stored_experiment_unchanged(server, call_in_receiver):
    experiment = evaluate_echo(push=True, target_info={"build": 7})
    files_before = list_table_files(server)
    experiment.run.push()
    assert experiment.pushed is True
    assert list_table_files(server) == files_before
    query = "SELECT config ->> '$.target_info.build' AS build FROM experiments"
    assert call_in_receiver(query_rows, query) == [{"build": "7"}]


@pytest.mark.slow
def test_push_after_resume_replaces_incomplete_experiment(call_in_receiver):
    def fail_on_second_example(request):
        return FakeResponse(500) if request.prompt == "text 1" else request.prompt

    query = "SELECT version, status, passed FROM experiments WHERE target = 'a'"
    with FakeEndpoint(fail_on_second_example) as flaky_endpoint:
        with FakeEndpoint() as stable_endpoint:
            targets = {"a": make_model_config(flaky_endpoint), "b": make_model_config(stable_endpoint)}
            write_suite(examples=make_echo_examples(3), evaluators=["exact"], targets=targets)
            assert invoke_cli("run", "suite.yaml", "--push").exit_code == ExitCode.BROKEN
        assert call_in_receiver(query_rows, query) == [{"version": 1, "status": "incomplete", "passed": 2}]
        flaky_endpoint.handler = lambda request: request.prompt
        assert invoke_cli("resume", "--push").exit_code == ExitCode.OK
    assert call_in_receiver(query_rows, query) == [{"version": 1, "status": "complete", "passed": 3}]
    assert call_in_receiver(show_latest_run) == show_latest_run()


@pytest.mark.slow
def test_pushes_out_of_order_leave_newest_experiment_as_latest(server, call_in_receiver):
    first, second, third = (evaluate_echo(baseline="none") for _ in range(3))
    for experiment in (third, first, second):
        experiment.run.push()
    experiments = call_in_receiver(invoke_cli, "list", "--json").json
    assert [experiment["id"] for experiment in experiments] == [third.id, second.id, first.id]
    assert [experiment["version"] for experiment in experiments] == [1, 3, 2]
    assert call_in_receiver(query_rows, "SELECT experiment_id FROM scorecard") == [
        {"experiment_id": third.id}
    ]
    scorecard_experiments = server.app_state.experiment_index.list_scorecard_experiments()
    assert [experiment.id for experiment in scorecard_experiments] == [third.id]
    assert call_in_receiver(invoke_cli, "show", "dataset/echo_input", "--json").json["run_id"] == third.run_id
    assert (
        call_in_receiver(invoke_cli, "show", "dataset/echo_input@v2", "--json").json["run_id"] == first.run_id
    )
    assert call_in_receiver(evaluate_echo).run.comparisons[0].baseline == third.id
