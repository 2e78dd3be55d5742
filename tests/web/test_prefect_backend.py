"""The web server under a real `evalpond up`, where each run is a Prefect flow run."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.cli import make_echo_examples, make_model_config, write_suite
from support.prefect import copy_migrated_database
from support.service import poll_until
from support.shared_project import enter_shared_project
from support.web import (
    make_blocking_handler,
    make_saved_case,
    serve_openai_endpoint,
    serve_web_with_prefect,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("web-up")]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """What one `evalpond up` did for a run on two targets, and for a run whose API key is not set."""
    with enter_shared_project(tmp_path_factory) as directory, serve_openai_endpoint() as endpoint:
        write_suite("evalpond.yaml", keys={"team": {"provider": "openai", "env": "TEAM_KEY"}})
        keyless_target = make_model_config(endpoint, api_key_env="UNSET")
        write_suite("keyless.yaml", examples=make_echo_examples(1), targets={"t": keyless_target})
        # If `up` loaded this file, its flow runs would inherit the variable and use another warehouse.
        Path(".env").write_text(f"EVALPOND_HOME={directory / 'elsewhere'}\n")
        copy_migrated_database(tmp_path_factory, directory / ".evalpond" / "prefect")
        with serve_web_with_prefect(directory) as web:
            Path(".env").write_text("TEAM_KEY=set-while-up-runs\n")
            web.client.post("/login", data={"token": web.token})
            keyless_id = web.client.post("/api/evals/runs", json={"suiteId": "keyless"}).json()["runId"]
            running_status, run = run_with_blocked_target(web, endpoint, keyless_id)
            web.service.wait_for_final_state(keyless_id)
            artifact_filter = {"artifacts": {"key": {"like_": "report"}}}
            return SimpleNamespace(
                web=web,
                requests=endpoint.requests,
                run=run,
                running_status=running_status,
                keyless_status=get_status(web, keyless_id),
                flow_run_state=web.service.get_flow_run_state(run["runId"]),
                artifacts=web.service.call_prefect_api("POST", "/artifacts/filter", artifact_filter),
            )


def run_with_blocked_target(web, endpoint, other_run_id):
    """Return the run's status while its second target is blocked, and the response to the waiting POST."""
    release_event = threading.Event()
    endpoint.handler = make_blocking_handler(release_event, lambda request: request.body["model"] == "slow")
    web.save_suite(make_saved_case("hi"), id="s")
    body = {"suiteId": "s", "apiKeyId": "team", "compareTarget": {"type": "model", "id": "slow"}}
    with ThreadPoolExecutor() as executor:
        try:
            future = executor.submit(web.client.post, "/api/evals", json=body)
            poll_until(lambda: endpoint.requests)
            flow_runs = web.service.list_flow_runs("run-suite/manual")
            [run_id] = {flow_run["id"] for flow_run in flow_runs} - {other_run_id}
            poll_until(lambda: get_status(web, run_id)["progress"]["done"])
            running_status = get_status(web, run_id)
        finally:
            release_event.set()
    return running_status, future.result().json()


def get_status(web, run_id):
    return web.client.get(f"/api/evals/runs/{run_id}").json()


def test_run_completes_as_flow_run(recording):
    assert [run["summary"]["passRate"] for run in recording.run["runs"]] == [100, 100]
    assert recording.flow_run_state["type"] == "COMPLETED"


def test_running_flow_run_reports_progress(recording):
    assert recording.running_status["state"] == "running"
    assert recording.running_status["progress"] == {"done": 1, "total": 2, "errors": 0}


def test_flow_run_uses_key_added_to_dotenv_after_startup(recording):
    assert {request.headers["Authorization"] for request in recording.requests} == {
        "Bearer set-while-up-runs"
    }


def test_report_artifact_links_to_dashboard(recording):
    assert f"({recording.web.url}/runs/{recording.run['runId']})" in recording.artifacts[0]["data"]


def test_run_with_unset_key_has_state_refused(recording):
    assert recording.keyless_status["state"] == "refused"
    assert "UNSET is not set" in recording.keyless_status["message"]


def test_run_status_links_to_prefect_ui(recording):
    for status in (recording.running_status, recording.keyless_status):
        assert status["flowRunUrl"] == f"{recording.web.service.prefect_url}/runs/flow-run/{status['runId']}"


def test_log_contains_dashboard_url(recording):
    assert f"Dashboard: {recording.web.url}" in recording.web.service.log_text


def test_log_contains_no_token(recording):
    assert recording.web.token not in recording.web.service.log_text


def test_log_contains_no_traceback(recording):
    assert "Traceback" not in recording.web.service.log_text
