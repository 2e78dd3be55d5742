"""Saved, file and built-in suites in the REST API."""

import json
from pathlib import Path

import pytest

from evalpond.core.summary import ExitCode
from evalpond.suites import catalog
from support.cli import invoke_cli, make_echo_examples, query_rows, write_suite
from support.endpoint import FakeResponse
from support.web import make_saved_case


@pytest.fixture
def saved_suite(web):
    first_case = make_saved_case(" hi ", id="a", tags=["t"], model=None, unknown=1)
    return web.save_suite(first_case, make_saved_case("ho"), name=" Greetings ")


def test_save_returns_normalized_suite(saved_suite):
    assert saved_suite.items() >= {"name": "Greetings", "source": "custom", "caseCount": 2}.items()
    assert saved_suite["cases"][0] == make_saved_case("hi", id="a", tags=["t"]) | {
        "suiteId": saved_suite["id"],
        "sortOrder": 0,
        "createdAt": saved_suite["createdAt"],
        "updatedAt": saved_suite["createdAt"],
    }


def test_get_returns_saved_suite(web, saved_suite):
    assert web.client.get(f"/api/evals/suites/{saved_suite['id']}").json() == {"suite": saved_suite}
    assert web.client.get(f"/api/evals/{saved_suite['id']}").json() == saved_suite


def test_put_replaces_cases_but_keeps_identity(web, saved_suite):
    body = {"id": "ignored", "name": "New", "cases": [make_saved_case("x")]}
    suite = web.client.put(f"/api/evals/suites/{saved_suite['id']}", json=body).json()["suite"]
    assert suite["id"] == saved_suite["id"]
    assert suite["createdAt"] == saved_suite["createdAt"]
    assert suite["caseCount"] == 1


def test_save_with_existing_id_keeps_creation_time(web, saved_suite):
    suite = web.save_suite(make_saved_case("y"), id=saved_suite["id"], name="Over")
    assert suite["createdAt"] == saved_suite["createdAt"]


def test_deleted_suite_returns_404(web, saved_suite):
    path = f"/api/evals/suites/{saved_suite['id']}"
    assert web.client.delete(path).json() == {"success": True}
    for response in (web.client.get(path), web.client.delete(path), web.client.put(path, json=saved_suite)):
        assert response.status_code == 404
        assert isinstance(response.json()["error"], str)


@pytest.mark.parametrize(
    ("changes", "expected_field"),
    [
        ({"name": " "}, "cases.1.name"),
        ({"id": "a"}, "cases.1.id"),
        ({"expected": {"strategy": "regex", "value": "("}}, "cases.1.expected"),
        ({"expected": None}, "cases.1"),
        ({"evaluators": [{"type": "python", "function": "checks:valid"}]}, "cases.1"),
        ({"evaluators": [{"type": "judge", "criteria": "Good?", "model": {"model": "openai:m"}}]}, "cases.1"),
        ({"evaluators": [{"type": "judge", "criteria": "Good?", "model": "a.yaml"}]}, "cases.1.evaluators"),
        ({"reference": json.loads("[" * 300 + "]" * 300)}, "cases.1.reference"),
        ({"model": "local:org/model"}, "cases.1.model"),
        ({"model": "http://127.0.0.1:1/v1"}, "cases.1.model"),
        ({"model": "../model"}, "cases.1.model"),
        (
            {"input": {"messages": [{"role": "user", "content": [{"image": "a.png"}]}]}},
            "cases.1.input.messages.0.content",
        ),
    ],
)
def test_save_with_invalid_case_returns_400(read_only_web, changes, expected_field):
    cases = [make_saved_case("a", id="a"), make_saved_case("b") | changes]

    response = read_only_web.client.post("/api/evals/suites", json={"name": "S", "cases": cases})

    assert response.status_code == 400
    assert response.json()["error"]["message"] == "Invalid request"
    assert [detail["field"] for detail in response.json()["error"]["details"]] == [expected_field]
    assert read_only_web.app_state.load_catalog().saved_store.list_suites() == []


def test_body_with_form_content_type_is_parsed_as_json(web):
    body = json.dumps({"name": "S", "cases": [make_saved_case("a")]})
    headers = {"content-type": "application/x-www-form-urlencoded"}
    assert web.client.post("/api/evals/suites", content=body, headers=headers).status_code == 201


@pytest.mark.parametrize("body", ["{", b"\xff", "[" * 100_000], ids=["truncated", "not_utf8", "too_deep"])
def test_malformed_json_is_reported_at_body(read_only_web, body):
    response = read_only_web.client.post("/api/evals/suites", content=body)
    assert response.json()["error"]["details"][0]["field"] == "body"


def test_cli_runs_saved_suite_by_name_or_id(web, endpoint):
    suite = web.save_suite(make_saved_case("hi"), name="My suite")
    for version, reference in enumerate(("My suite", suite["id"]), start=1):
        [experiment] = invoke_cli("run", reference, "-t", "openai:m", "--json").json["experiments"]
        assert experiment.items() >= {"suite": "My suite", "version": version, "passed": 1}.items()


def test_saved_suite_text_is_not_rendered_as_template(web, endpoint):
    endpoint.handler = lambda request: (
        '{"reason": "fine", "score": 1}' if request.body["model"] == "judge" else request.prompt
    )
    judge = {"type": "judge", "criteria": "Is it {{ 6 * 7 }}?", "model": "openai:judge"}
    web.save_suite(make_saved_case("{{ 7 * 7 }}", evaluators=[judge]))

    result = invoke_cli("run", "Saved", "-t", "openai:m", "--json")

    assert result.json["experiments"][0]["passed"] == 1
    assert endpoint.requests[0].prompt == "{{ 7 * 7 }}"
    assert "Is it {{ 6 * 7 }}?" in json.dumps(endpoint.requests[1].body)


@pytest.mark.slow
def test_resumed_run_of_saved_suite_is_rescored_with_edited_cases(web, endpoint):
    suite = web.save_suite(make_saved_case("hi", id="a"))
    endpoint.handler = lambda request: FakeResponse(401, {"error": {"message": "no"}})
    assert invoke_cli("run", "Saved", "-t", "openai:any").exit_code == ExitCode.BROKEN
    endpoint.handler = lambda request: "hi"
    resumed_run = invoke_cli("resume", "--json").json
    web.save_suite(make_saved_case("hi", "other", id="a"), id=suite["id"])
    rescored_run = invoke_cli("rescore", resumed_run["run_id"], "--json").json

    assert resumed_run["experiments"][0]["passed"] == 1
    assert rescored_run["experiments"][0]["passed"] == 0


@pytest.mark.slow
def test_suite_changes_leave_past_experiments_unchanged(web):
    suite = web.save_suite(make_saved_case("hi", id="a", name="First"), name="Before")
    web.client.post("/api/evals", json={"suiteId": suite["id"], "outputs": {"a": "hi"}})
    runs_before = web.client.get("/api/evals").json()["recentRuns"]

    web.save_suite(make_saved_case("other", id="a"), id=suite["id"], name="After")
    web.client.delete(f"/api/evals/suites/{suite['id']}")

    assert web.client.get("/api/evals").json()["recentRuns"] == runs_before
    assert query_rows("SELECT name, output FROM results JOIN examples USING (example_id)") == [
        {"name": "First", "output": "hi"}
    ]


@pytest.mark.slow
def test_suites_with_same_name_have_separate_histories(web):
    for suite_id in ("one", "two"):
        web.save_suite(make_saved_case("hi", id="a"), id=suite_id, name="Twin")
        web.client.post("/api/evals", json={"suiteId": suite_id, "outputs": {"a": "hi"}})

    assert query_rows("SELECT suite FROM scorecard ORDER BY suite") == [
        {"suite": "Twin"},
        {"suite": "Twin (two)"},
    ]
    assert "Give the id of one: two, one" in invoke_cli("run", "Twin").stderr


def test_listed_builtin_cases_can_be_saved_unchanged(web):
    for suite in web.client.get("/api/evals").json()["suites"]:
        assert all(case["expected"].keys() == {"strategy", "value"} for case in suite["cases"])
        assert web.save_suite(*suite["cases"])["caseCount"] == suite["caseCount"]


def test_saved_suite_with_newer_format_is_rejected(web):
    path = web.app_state.load_catalog().saved_store.get_file_path(web.save_suite(make_saved_case("hi"))["id"])
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    assert "has format 2" in invoke_cli("run", "Saved").stderr


@pytest.fixture
def suite_files(isolated_project, monkeypatch):
    """The built-in suites `visible` and `hidden`, and the file suites `hidden` and `broken`."""
    monkeypatch.setattr(catalog, "BUILTIN_SUITES_DIRECTORY", Path("builtin").absolute())
    example_counts = {"builtin/visible.yaml": 1, "builtin/hidden.yaml": 1, "hidden.yaml": 201}
    for path, example_count in example_counts.items():
        write_suite(
            path, examples=make_echo_examples(example_count), evaluators=["exact"], prompt="{{ input }}"
        )
    Path("broken.yaml").write_text("dataset: missing.csv")


def list_suites(web):
    return web.client.get("/api/evals").json()["suites"]


def test_overview_lists_builtin_suite_with_rendered_cases(web, suite_files):
    suite = list_suites(web)[0]
    assert suite.items() >= {"id": "visible", "source": "built-in", "caseCount": 1}.items()
    assert suite["cases"][0]["expected"] == {"strategy": "exact", "value": "text 0"}
    assert suite["cases"][0]["input"] == {"messages": [{"role": "user", "content": "text 0"}]}


def test_overview_lists_file_suite_instead_of_builtin_with_same_name(web, suite_files):
    _, _, suite = list_suites(web)
    assert suite.items() >= {"id": "hidden", "source": "file", "caseCount": 201}.items()
    assert len(suite["cases"]) == 200


def test_overview_lists_unreadable_suite_with_error(web, suite_files):
    assert "missing.csv" in list_suites(web)[1]["error"]


def test_get_saved_suite_with_builtin_id_returns_404(web, suite_files):
    assert web.client.get("/api/evals/suites/visible").status_code == 404


def test_get_suite_after_file_change_returns_new_content(web, suite_files):
    assert web.client.get("/api/evals/hidden").json()["caseCount"] == 201
    write_suite("hidden.yaml", examples=make_echo_examples(2), evaluators=["exact"])
    assert web.client.get("/api/evals/hidden").json()["caseCount"] == 2


def test_cli_run_of_builtin_suite_without_target_is_bad_input(endpoint, suite_files):
    result = invoke_cli("run", "visible")
    assert result.exit_code == ExitCode.BAD_INPUT
    assert "-t provider:model" in result.stderr
    assert endpoint.requests == []


def test_cli_run_of_builtin_suite_with_target_passes(endpoint, suite_files):
    assert invoke_cli("run", "visible", "-t", "openai:any", "--json").json["experiments"][0]["passed"] == 1
