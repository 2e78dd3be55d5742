"""Running suites through the REST API."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.cli import invoke_cli, make_echo_examples, make_model_config, query_rows, wait_until, write_suite
from support.endpoint import FakeEndpoint, FakeResponse
from support.shared_project import enter_shared_project
from support.web import (
    make_blocking_handler,
    make_saved_case,
    serve_openai_endpoint,
    serve_web_in_process,
)


def select_model(name):
    return {"type": "model", "id": name}


def run_suite(web, **body):
    response = web.client.post("/api/evals", json={"suiteId": "s", **body})
    assert response.status_code == 200, response.text
    return response.json()


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """The responses for a run on two models, a later run in which the first fails, and the overview."""
    with (
        enter_shared_project(tmp_path_factory),
        serve_openai_endpoint() as endpoint,
        serve_web_in_process() as web,
    ):
        web.save_suite(*(make_saved_case(f"t{index}", id=f"c{index}") for index in range(8)), id="s")
        endpoint.handler = lambda request: (
            request.prompt if request.body["model"] == "good" or request.prompt == "t0" else "no"
        )
        comparison = run_suite(web, target=select_model("good"), compareTarget=select_model("vendor/poor:8b"))
        endpoint.handler = lambda request: "no"
        rerun = run_suite(web, target=select_model("good"))
        return SimpleNamespace(
            comparison=comparison, rerun=rerun, overview=web.client.get("/api/evals").json()
        )


def test_run_with_two_targets_shares_group_id(history):
    run_id = history.comparison["runId"]
    assert history.comparison["runGroupId"] == run_id
    assert [run["runGroupId"] for run in history.comparison["runs"]] == [run_id, run_id]


def test_run_with_one_target_has_no_group_id(history):
    assert history.rerun["runGroupId"] is None


def test_run_names_target_as_requested(history):
    target = history.comparison["runs"][0]["target"]
    assert target == {"type": "model", "id": "good", "key": "model:good", "label": "Model: good"}


def test_run_summary_rounds_half_percent_up(history):
    assert history.comparison["runs"][1]["summary"] == {"total": 8, "passed": 1, "failed": 7, "passRate": 13}


def test_run_lists_outputs_by_case_id(history):
    expected_outputs = {"c0": "t0"} | {f"c{index}": "no" for index in range(1, 8)}
    assert history.comparison["runs"][1]["outputs"] == expected_outputs


def test_failed_result_has_details(history):
    result = history.comparison["runs"][1]["results"][1]
    assert result.items() >= {"caseId": "c1", "caseName": "t1", "passed": False}.items()
    assert result["details"].items() >= {"expected": "t1", "actual": "no", "actualSnippet": "no"}.items()


def test_run_scorecard_pools_both_targets(history):
    assert history.comparison["scorecard"] == {
        "suites": 2,
        "totalCases": 16,
        "totalPassed": 9,
        "overallPassRate": 56,
        "perSuite": [
            {"id": "s:model:good", "name": "Saved · Model: good", "passRate": 100},
            {"id": "s:model:vendor/poor:8b", "name": "Saved · Model: vendor/poor:8b", "passRate": 13},
        ],
    }


def test_overview_lists_recent_runs_newest_first(history):
    newest_run, *older_runs = history.overview["recentRuns"]
    assert newest_run == history.rerun["runs"][0]
    assert all(run in older_runs for run in history.comparison["runs"])


def test_overview_scorecard_counts_latest_run_of_each_target(history):
    scorecard = history.overview["scorecard"]
    assert scorecard == history.rerun["historyScorecard"]
    assert scorecard["suites"] == 2
    assert scorecard["totalPassed"] == 1


def test_default_target_calls_model_of_each_case(web, endpoint):
    short_case = make_saved_case("b", model="llama3:8b")
    short_case["input"]["max_tokens"] = 7
    web.save_suite(make_saved_case("a"), short_case, id="s")

    [run] = run_suite(web, outputs={})["runs"]

    assert run["target"]["key"] == "suite-default:__default__"
    calls = sorted((request.body["model"], request.body["max_tokens"]) for request in endpoint.requests)
    assert calls == [("gpt-4o", 512), ("llama3:8b", 7)]


def test_bare_model_name_uses_default_provider(web, endpoint):
    web.save_suite(make_saved_case("a"), make_saved_case("b", model="llama3:8b"), id="s")
    with FakeEndpoint() as custom_endpoint:
        providers = {"custom": {"base_url": custom_endpoint.url}}
        write_suite("evalpond.yaml", default_provider="custom", providers=providers)
        run_suite(web, target=select_model("bare"))

    assert [request.body["model"] for request in custom_endpoint.requests] == ["bare", "bare"]
    assert endpoint.requests == []


@pytest.mark.slow
def test_default_model_setting_changes_model_but_not_dataset_version(web, endpoint):
    run_suite(web, suiteId="golden-set")
    with FakeEndpoint() as custom_endpoint:
        providers = {"custom": {"base_url": custom_endpoint.url}}
        write_suite("evalpond.yaml", default_model="newer", default_provider="custom", providers=providers)
        run_suite(web, suiteId="golden-set")

    assert {request.body["model"] for request in endpoint.requests} == {"gpt-4o"}
    assert {request.body["model"] for request in custom_endpoint.requests} == {"newer"}
    assert query_rows("SELECT count(DISTINCT dataset_version) AS count FROM experiments") == [{"count": 1}]


def test_broken_run_of_saved_suite_names_working_resume_command(web, endpoint):
    endpoint.handler = lambda request: FakeResponse(401)
    web.save_suite(make_saved_case("a"), id="s")
    body = run_suite(web)
    assert f"To resume: evalpond resume {body['runId']}" in body["problems"]

    endpoint.handler = lambda request: request.prompt
    assert invoke_cli("resume", body["runId"], "--json").json["experiments"][0]["passed"] == 1


@pytest.mark.parametrize("status", [400, 401])
def test_failed_calls_give_every_case_an_error_result(web, endpoint, status):
    endpoint.handler = lambda request: FakeResponse(status, {"error": {"message": "sorry"}})
    write_suite("evalpond.yaml", limits={"concurrency": 1})
    web.save_suite(*(make_saved_case(f"t{index}", "sorry", "contains") for index in range(5)), id="s")

    body = run_suite(web)

    [run] = body["runs"]
    assert run["summary"] == {"total": 5, "passed": 0, "failed": 5, "passRate": 0}
    assert [(result["passed"], bool(result["error"])) for result in run["results"]] == [(False, True)] * 5
    assert all(output.startswith("[ERROR] ") for output in run["outputs"].values())
    assert body["problems"]


@pytest.mark.slow
def test_uploaded_outputs_become_experiment_without_any_call(web, endpoint):
    numeric_case = make_saved_case("n", id="n", expected=None, evaluators=["numeric"], reference=1250)
    web.save_suite(
        make_saved_case("a", "REFUND", "contains", id="a"),
        make_saved_case("b", "^x*$", "regex", id="b"),
        numeric_case,
        id="s",
    )

    body = run_suite(web, outputs={"a": "A refund.", "n": "$1,250.00", "extra": "ignored"})

    assert body["suiteName"] == "Saved"
    assert body["summary"]["passRate"] == 67
    assert endpoint.requests == []
    assert [result["passed"] for result in body["results"]] == [True, False, True]
    assert ["error" in result for result in body["results"]] == [False, True, False]
    assert body["results"][0]["details"] == {"actualSnippet": "A refund.", "searchTerm": "REFUND"}
    assert query_rows("SELECT target, passed FROM experiments") == [{"target": "outputs", "passed": 2}]


@pytest.mark.slow
def test_uploaded_outputs_with_judge_are_scored_in_flow_run(web, endpoint):
    endpoint.handler = lambda request: '{"reason": "rude", "score": 0}'
    web.save_suite(
        make_saved_case(
            "a", id="a", evaluators=[{"type": "judge", "criteria": "Kind?", "model": "openai:j"}]
        ),
        id="s",
    )

    assert run_suite(web, outputs={"a": "a"})["results"][0]["details"]["reason"] == "judge: rude"
    assert query_rows("SELECT flow_run_id = run_id AS same FROM experiments") == [{"same": True}]


@pytest.fixture
def named_keys(web, endpoint, monkeypatch):
    """A project with the keys `team` and `unset`, two targets, and a suite with cases for two providers."""
    for name in ("TEAM_KEY", "OPENAI_API_KEY", "GROQ_API_KEY"):
        monkeypatch.setenv(name, f"value-of-{name.lower()}")
    monkeypatch.setenv("GROQ_BASE_URL", endpoint.url)
    keys = {
        "team": {"provider": "openai", "env": "TEAM_KEY"},
        "unset": {"provider": "openai", "env": "UNSET"},
    }
    targets = {"both": {"combo": ["openai:member", "groq:spare"]}, "elsewhere": make_model_config(endpoint)}
    write_suite("evalpond.yaml", keys=keys, targets=targets)
    web.save_suite(make_saved_case("a", model="own"), make_saved_case("b", model="groq:other"), id="s")


@pytest.mark.slow
def test_named_key_is_sent_only_to_its_provider(web, endpoint, named_keys):
    body = run_suite(web, apiKeyId="team", compareTarget=select_model("plain"))
    run_suite(
        web, apiKeyId="team", target={"type": "combo", "id": "both"}, compareTarget=select_model("elsewhere")
    )
    run_suite(web, target=select_model("default"))

    assert body["runs"][0]["apiKeyId"] == "team"
    assert {
        (request.body["model"], request.headers.get("Authorization")) for request in endpoint.requests
    } == {
        *((name, "Bearer value-of-team_key") for name in ("own", "plain", "member")),
        ("other", "Bearer value-of-groq_api_key"),
        ("default", "Bearer value-of-openai_api_key"),
        ("test-model", None),
    }
    stored_files = [path for path in Path(".evalpond").rglob("*") if path.is_file()]
    assert [path for path in stored_files if b"value-of" in path.read_bytes()] == []


def test_overview_marks_key_active_only_if_variable_is_set(web, named_keys):
    api_keys = web.client.get("/api/evals").json()["apiKeys"]
    assert [(key["id"], key["isActive"]) for key in api_keys] == [("team", True), ("unset", False)]


def test_run_with_unset_or_unused_key_returns_400(web, named_keys):
    for body in ({"apiKeyId": "unset"}, {"apiKeyId": "team", "target": select_model("groq:m")}):
        assert web.client.post("/api/evals", json={"suiteId": "s", **body}).status_code == 400


def test_invalid_run_request_returns_400_before_any_call(web, endpoint):
    web.save_suite(make_saved_case("a"), id="s")
    write_suite("evalpond.yaml", providers={"keyless": {"base_url": endpoint.url, "api_key_env": "UNSET"}})
    for body, expected_field in [
        ({"target": {"type": "model"}}, "target"),
        ({"target": {"type": "combo", "id": "unknown"}}, "target"),
        ({"target": select_model("local:org/model")}, "target"),
        ({"target": select_model("m"), "compareTarget": select_model("openai:m")}, "compareTarget"),
        ({"apiKeyId": "OPENAI_API_KEY"}, "apiKeyId"),
        ({"target": select_model("keyless:m")}, "body"),
    ]:
        response = web.client.post("/api/evals", json={"suiteId": "s", **body})
        assert response.status_code == 400, body
        assert response.json()["error"]["details"][0]["field"] == expected_field
    assert endpoint.requests == []


def test_run_of_unknown_suite_or_file_path_returns_404(web, endpoint):
    write_suite("file.yaml", examples=make_echo_examples(1), evaluators=["exact"])
    for suite_id in ("other", "file.yaml"):
        assert web.client.post("/api/evals", json={"suiteId": suite_id}).status_code == 404
    assert endpoint.requests == []


def test_status_of_unknown_run_returns_404(read_only_web):
    assert read_only_web.client.get("/api/evals/runs/unknown").status_code == 404


@pytest.mark.slow
def test_run_can_be_polled_while_another_request_waits(web, endpoint):
    release_event = threading.Event()
    endpoint.handler = make_blocking_handler(release_event, lambda request: request.prompt == "slow")
    web.save_suite(make_saved_case("quick"), make_saved_case("slow"), id="s")

    def get_status():
        return web.client.get(response.headers["location"]).json()

    with ThreadPoolExecutor() as executor:
        try:
            future = executor.submit(run_suite, web)
            wait_until(lambda: endpoint.requests)
            response = web.client.post("/api/evals/runs", json={"suiteId": "s"})
            running_status = wait_until(lambda: (status := get_status())["progress"]["done"] and status)
            assert not future.done()
        finally:
            release_event.set()

    assert response.status_code == 202
    assert running_status["state"] == "running"
    assert running_status["result"] is None
    assert running_status["progress"] == {"done": 1, "total": 2, "errors": 0}
    result = wait_until(lambda: get_status()["result"])
    assert result["runs"][0]["summary"] == future.result()["runs"][0]["summary"]


@pytest.mark.slow
def test_overview_after_cli_resume_lists_updated_results(web, endpoint):
    write_suite(
        "s.yaml",
        examples=make_echo_examples(2),
        evaluators=["exact"],
        targets={"mine": make_model_config(endpoint)},
    )
    endpoint.handler = lambda request: FakeResponse(500)
    invoke_cli("run", "s")
    overview_before = web.client.get("/api/evals").json()
    endpoint.handler = lambda request: request.prompt
    invoke_cli("resume")
    overview_after = web.client.get("/api/evals").json()

    assert [result["passed"] for run in overview_before["recentRuns"] for result in run["results"]] == [
        False,
        False,
    ]
    assert overview_before["scorecard"] is None
    assert [result["passed"] for run in overview_after["recentRuns"] for result in run["results"]] == [
        True,
        True,
    ]
    assert overview_after["scorecard"]["perSuite"] == [
        {"id": "s:combo:mine", "name": "s · Combo: mine", "passRate": 100}
    ]


def test_overview_lists_pushed_experiment(web):
    results = [
        {"inputs": {"q": 1}, "output": {"text": "a"}, "reference": None, "latencyMs": 5, "scores": []},
        {"inputs": None, "output": None, "reference": [1], "latencyMs": 5, "scores": [], "error": "E: no"},
    ]
    web.client.post(
        "/v1/experiments", json={"name": "n", "aggregate": {}, "runs": results}
    ).raise_for_status()
    [run] = web.client.get("/api/evals").json()["recentRuns"]
    assert list(run["outputs"].values()) == ["a", "[ERROR] E: no"]


def test_waiting_request_during_shutdown_returns_503(web, endpoint):
    release_event = threading.Event()
    endpoint.handler = make_blocking_handler(release_event, lambda request: True)
    web.save_suite(make_saved_case("a"), id="s")
    with ThreadPoolExecutor() as executor:
        try:
            future = executor.submit(web.client.post, "/api/evals", json={"suiteId": "s"})
            wait_until(lambda: endpoint.requests)
            web.app_state.shutdown_event.set()
            response = future.result()
        finally:
            release_event.set()
    assert response.status_code == 503
    assert "evalpond resume" in response.json()["error"]
