"""One running `evalpond up`, shared by all of these tests. test_shutdown.py stops its own."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from evalpond.core.summary import ExitCode
from evalpond.engine.execution.context import prepare_run
from evalpond.engine.pipeline import run_pipeline_blocking
from evalpond.engine.planning.options import RunOptions
from evalpond.engine.planning.planner import plan_suite
from evalpond.server.prefect_server import find_free_port
from evalpond.suites.project import Project
from support.cli import invoke_cli, make_model_config, run_cli_subprocess
from support.endpoint import FakeEndpoint, FakeResponse
from support.prefect_api import poll_until
from support.service import (
    MONTHLY_SCHEDULE,
    ServiceProcess,
    create_service,
    get_running_commands,
    list_child_pids,
    make_blocking_handler,
    make_hanging_endpoint,
    query_result_counts,
    write_sequential_suite,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("up")]

YEARLY_SCHEDULE = {"cron": "0 6 1 1 *", "timezone": "Europe/Paris"}
BROWSER_TIMEOUT_MS = 60_000


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    service = create_service(tmp_path_factory)
    (service.project_directory / "evalpond.yaml").write_text("notify: {url_env: ALERT_URL}")
    # A flow run must read the value that later replaces this one, and not inherit it from the service.
    (service.project_directory / ".env").write_text("ALERT_URL=outdated")
    try:
        service.start()
        yield service
    finally:
        service.stop()


def get_parameter_choices(service, name):
    schema = service.api.get_deployment("run-suite/manual")["parameter_openapi_schema"]
    property_schema = schema.get("properties", {}).get(name, {})
    return property_schema.get("items", property_schema).get("enum", [])


@pytest.fixture(scope="module")
def form_run(service, browser):
    """A run from the command line, then one from the form, whose tasks and artifacts the UI must show."""
    with service.enter_project(), FakeEndpoint() as endpoint, browser.new_page() as page:
        targets = dict.fromkeys(["selected", "other"], make_model_config(endpoint))
        write_sequential_suite("form", endpoint, targets=targets)
        cli_result = run_cli_subprocess("run", "form", "-t", "selected", "--json")
        poll_until(lambda: "form" in get_parameter_choices(service, "suite"))

        page.set_default_timeout(BROWSER_TIMEOUT_MS)
        page.route(re.compile(f"^(?!{re.escape(service.prefect_url)}/)"), lambda route: route.abort())
        page.goto(service.prefect_url)
        page.get_by_role("textbox").fill(f"evalpond:{service.token}")
        page.get_by_role("button", name="Login").click()
        page.wait_for_url("**/dashboard*")
        deployment_id = service.api.get_deployment("run-suite/manual")["id"]
        page.goto(f"{service.prefect_url}/deployments/deployment/{deployment_id}/run")
        for field, choice in (("suite", "form"), ("targets", "selected")):
            page.get_by_role("button", name=f"Select {field}").click()
            page.get_by_role("option", name=choice).click()
            page.keyboard.press("Escape")
            # A list that is still closing returns the focus to its button, which would close the next list.
            expect(page.get_by_role("listbox")).to_have_count(0, timeout=BROWSER_TIMEOUT_MS)
        page.get_by_role("spinbutton", name="limit").fill("3")
        with page.expect_response("**/create_flow_run") as response_info:
            page.get_by_role("button", name="Submit").click()
        flow_run_id = response_info.value.json()["id"]
        page.goto("about:blank")  # The UI's polling and animations would slow the flow run down.
        state = service.api.wait_for_final_state(flow_run_id)
        result_counts = query_result_counts("form")

        page.goto(f"{service.prefect_url}/runs/flow-run/{flow_run_id}")
        page.get_by_role("tab", name="Task Runs").click()
        for task_name in (
            "load dataset",
            "call selected, shard 1",
            "evaluate selected, shard 1",
            "materialize selected",
        ):
            page.get_by_role("tabpanel").get_by_text(task_name).wait_for()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text(re.compile("Verdict of form/selected@.?v2")).wait_for()
        page.goto(f"{service.prefect_url}/artifacts/key/form--selected")
        expect(page.locator("a[href*='/artifacts/artifact/']")).to_have_count(2, timeout=BROWSER_TIMEOUT_MS)
    return SimpleNamespace(cli_result=cli_result, state=state, result_counts=result_counts)


def test_form_run_completes_with_submitted_parameters(form_run):
    assert form_run.state["name"] == "Completed"
    assert [(row["version"], row["passed"]) for row in form_run.result_counts] == [(1, 4), (2, 3)]


def test_cli_run_uses_running_service(service, form_run):
    [experiment] = form_run.cli_result.json["experiments"]
    assert service.api.get_flow_run_state(experiment["flow_run_id"])["name"] == "Completed"


def test_concurrent_submissions_create_each_flow_run_once(service):
    path = f"/deployments/{service.api.get_deployment('run-suite/manual')['id']}/create_flow_run"
    future_state = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2100-01-01T00:00:00Z"}}
    body = {"parameters": {"suite": "golden-set"}, "state": future_state, "tags": ["concurrent"]}
    with ThreadPoolExecutor(8) as executor:
        created_ids = list(executor.map(lambda _: service.api.post(path, body)["id"], range(24)))

    flow_runs = service.api.post("/flow_runs/filter", {"flow_runs": {"tags": {"all_": ["concurrent"]}}})
    assert sorted(flow_run["id"] for flow_run in flow_runs) == sorted(created_ids)


@pytest.fixture(scope="module")
def regressed_run(service):
    """A scheduled run whose endpoint has regressed since the schedule's previous run."""
    with (
        service.enter_project(),
        FakeEndpoint() as endpoint,
        FakeEndpoint(lambda request: FakeResponse()) as webhook,
    ):
        targets = dict.fromkeys(["a", "b"], make_model_config(endpoint))
        gate = {"no_regression": True}
        write_sequential_suite("drift", endpoint, 12, targets=targets, gate=gate, schedule=MONTHLY_SCHEDULE)
        plan = plan_suite(Project.find(load_dotenv=False), "drift", RunOptions(scheduled=True))
        previous_summary = run_pipeline_blocking(prepare_run(plan))
        endpoint.handler = lambda request: "wrong"
        log_offset = len(service.log_text)
        Path(".env").write_text(f"ALERT_URL={webhook.url}/hook")
        flow_run_id = service.api.start_next_scheduled_run("run-suite/drift")
        state = service.api.wait_for_final_state(flow_run_id)
        Path(".env").unlink()
        # The process logs its exception after it has set the final state. Only the server then remains.
        poll_until(lambda: len(list_child_pids(service.process)) == 1)
        return SimpleNamespace(
            previous_summary=previous_summary,
            state=state,
            alerts=webhook.requests,
            comparisons=invoke_cli("show", flow_run_id, "--json").json["comparisons"],
            log_text=service.log_text[log_offset:],
        )


def test_scheduled_run_with_regression_fails_gate(regressed_run):
    assert regressed_run.state["name"] == "GateFailed"
    assert "no_regression" in regressed_run.state["message"]


def test_scheduled_run_with_regression_alerts_url_in_current_env_file(regressed_run):
    assert "no_regression" in json.dumps(regressed_run.alerts[0].body)


def test_scheduled_run_compares_each_target_with_previous_run(regressed_run):
    baseline_ids = {comparison["baseline"] for comparison in regressed_run.comparisons}
    assert baseline_ids == {experiment.id for experiment in regressed_run.previous_summary.experiments}


def test_failed_flow_run_logs_no_traceback(regressed_run):
    assert "Traceback" not in regressed_run.log_text


@pytest.fixture(scope="module")
def edited_project(service):
    """The state after a paused suite's file has become invalid, and has been fixed with another cron."""

    def list_schedules(suite_name):
        deployment = service.api.get_deployment(f"run-suite/{suite_name}") or {"schedules": []}
        return [(schedule["schedule"]["cron"], schedule["active"]) for schedule in deployment["schedules"]]

    with service.enter_project(), FakeEndpoint() as endpoint:
        log_offset = len(service.log_text)
        path = write_sequential_suite("file", endpoint, schedule=YEARLY_SCHEDULE)
        suite_text = f"name: nightly\n{path.read_text()}"
        path.write_text(suite_text)
        write_sequential_suite("unscheduled", endpoint)
        deployment = poll_until(lambda: service.api.get_deployment("run-suite/nightly"))
        schedule_path = f"/deployments/{deployment['id']}/schedules/{deployment['schedules'][0]['id']}"
        service.api.request("PATCH", schedule_path, {"active": False})

        path.write_text("examples: [")
        write_sequential_suite("second", endpoint, schedule=YEARLY_SCHEDULE)
        poll_until(lambda: list_schedules("second"))
        path.write_text(suite_text.replace("0 6 1 1", "0 7 1 1"))
        write_sequential_suite("second", endpoint)
        poll_until(lambda: not list_schedules("second"))
        return SimpleNamespace(
            schedules=list_schedules("nightly"),
            suite_choices=get_parameter_choices(service, "suite"),
            log_text=service.log_text[log_offset:],
            requests=endpoint.requests,
        )


def test_edited_schedule_is_updated_but_stays_paused(edited_project):
    assert edited_project.schedules == [("0 7 1 1 *", False)]


def test_invalid_suite_file_is_logged(edited_project):
    assert "file.yml, line" in edited_project.log_text


def test_unscheduled_suite_does_not_run(service, edited_project):
    assert service.api.get_deployment("run-suite/unscheduled") is None
    assert edited_project.requests == []


def test_form_lists_new_suites(edited_project):
    assert {"nightly", "second", "unscheduled", "golden-set"} <= set(edited_project.suite_choices)


@pytest.fixture(scope="module")
def hanging_run(service):
    """A scheduled run that hangs, is cancelled, and is retried. Its suite is deleted during the retry."""
    api, full_name = service.api, "run-suite/hanging"
    run = SimpleNamespace(is_released=False)

    def list_state_types():
        return [flow_run["state_type"] for flow_run in api.list_flow_runs(full_name)]

    with service.enter_project(), make_hanging_endpoint(3) as endpoint:
        path = write_sequential_suite("hanging", endpoint, 6, schedule={"interval": 1})
        poll_until(lambda: len(endpoint.requests) == 3 and "CANCELLED" in list_state_types())
        api.post(f"/deployments/{api.get_deployment(full_name)['id']}/pause_deployment", None)
        poll_until(lambda: set(list_state_types()) == {"RUNNING", "CANCELLED"})
        run.started_ids = [
            flow_run["id"] for flow_run in api.list_flow_runs(full_name) if flow_run["run_count"]
        ]
        flow_run_id = run.started_ids[0]

        api.cancel_flow_run(flow_run_id)
        run.cancelled_state = api.wait_for_final_state(flow_run_id)
        run.request_count_after_cancel = len(endpoint.requests)

        endpoint.handler = make_blocking_handler(lambda: run.is_released)
        api.retry_flow_run(flow_run_id)
        poll_until(lambda: len(endpoint.requests) == 4)
        path.unlink()
        poll_until(lambda: not (api.get_deployment(full_name) or {}).get("schedules"))
        run.deployment_during_retry = api.get_deployment(full_name)
        run.is_released = True
        run.retried_state = api.wait_for_final_state(flow_run_id)
        run.prompts = [request.prompt for request in endpoint.requests]
        run.result_counts = query_result_counts("hanging")
    return run


def test_scheduled_runs_never_overlap(hanging_run):
    assert len(hanging_run.started_ids) == 1


def test_cancel_stops_calls(hanging_run):
    assert hanging_run.cancelled_state["name"] == "Cancelled"
    assert hanging_run.request_count_after_cancel == 3


def test_retry_after_cancel_resumes_run(hanging_run):
    assert hanging_run.retried_state["name"] == "Completed"
    assert hanging_run.prompts == [f"text {index}" for index in (0, 1, 2, 2, 3, 4, 5)]
    assert hanging_run.result_counts == [{"version": 1, "passed": 6, "pending": 0}]


def test_deployment_of_deleted_suite_is_deleted_after_its_active_run(service, hanging_run):
    assert hanging_run.deployment_during_retry["schedules"] == []
    poll_until(lambda: not service.api.get_deployment("run-suite/hanging"))


@pytest.mark.parametrize("auth", [None, ("evalpond", "wrong")])
def test_prefect_api_without_valid_password_returns_401(service, auth):
    url = f"{service.prefect_url}/api/deployments/name/run-suite/manual"
    assert httpx.get(url, auth=auth, trust_env=False).status_code == HTTPStatus.UNAUTHORIZED


def test_prefect_api_accepts_token_as_password(service):
    url = f"{service.prefect_url}/api/deployments/name/run-suite/manual"
    assert httpx.get(url, auth=("evalpond", service.token), trust_env=False).status_code == HTTPStatus.OK


def test_prefect_api_without_csrf_token_returns_403(service):
    url = f"{service.prefect_url}/api/flows/filter"
    response = httpx.post(url, auth=("evalpond", service.token), trust_env=False)
    assert response.status_code == HTTPStatus.FORBIDDEN


def test_token_is_stored_only_in_private_token_file(service):
    paths = (path for path in service.project_directory.rglob("*") if path.is_file())
    token_bytes = service.token.encode()
    assert [path for path in paths if token_bytes in path.read_bytes()] == [service.token_file]
    assert service.token_file.stat().st_mode & 0o777 == 0o600


def test_token_is_in_no_command_line(service):
    assert service.token not in str(get_running_commands(list_child_pids(service.process)))


def test_startup_message_names_token_file(service):
    startup_message = service.log_text.partition("Ready")[0]
    assert str(service.token_file) in startup_message


def test_user_prefect_home_is_not_created(service):
    assert not Path(service.env["PREFECT_HOME"]).exists()


def test_second_service_in_project_is_rejected(service):
    with service.enter_project():
        result = run_cli_subprocess("up", "--port", find_free_port(), "--prefect-port", service.prefect_port)
    assert result.exit_code == ExitCode.BAD_INPUT
    assert f"already running for this project as process {service.process.pid}" in result.stderr


def test_prefect_port_in_use_is_rejected(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = "--port", find_free_port(), "--prefect-port", listener.getsockname()[1]
        result = run_cli_subprocess("up", *options, env={"XDG_STATE_HOME": str(tmp_path)})
    assert result.exit_code == ExitCode.BAD_INPUT
    assert "--prefect-port" in result.stderr


@pytest.fixture(scope="module")
def guest_service(service, tmp_path_factory):
    """A second project's `up --existing-server`, which has run a suite on the shared server and stopped."""
    guest = ServiceProcess(tmp_path_factory.mktemp("guest"))
    guest.env |= {
        "PREFECT_API_URL": f"{service.prefect_url}/api",
        "PREFECT_API_AUTH_STRING": f"evalpond:{service.token}",
    }
    with FakeEndpoint() as endpoint:
        write_sequential_suite(service.project_directory / "host", endpoint, schedule=YEARLY_SCHEDULE)
        write_sequential_suite(guest.project_directory / "guest", endpoint, schedule=YEARLY_SCHEDULE)
        poll_until(lambda: service.api.get_deployment("run-suite/host"))
        try:
            guest.start("--existing-server")
            state = service.api.wait_for_final_state(service.api.trigger_deployment("run-suite/guest"))
            rest_response = httpx.post(
                f"{guest.web_url}/api/evals",
                json={"suiteId": "guest", "target": {"type": "combo", "id": "a"}},
                headers={"x-api-key": guest.token},
                trust_env=False,
            )
        finally:
            exit_code = guest.stop()
    return SimpleNamespace(
        state=state, rest_response=rest_response, exit_code=exit_code, log_text=guest.log_text
    )


def test_existing_server_runs_guest_deployment(service, guest_service):
    assert f"Prefect UI: {service.prefect_url}\n" in guest_service.log_text
    assert guest_service.state["name"] == "Completed"


def test_existing_server_keeps_deployments_of_other_project(service, guest_service):
    assert "run-suite/manual was deployed from elsewhere" in guest_service.log_text
    assert service.api.get_deployment("run-suite/host")


def test_rest_run_on_deployment_of_other_project_is_rejected(guest_service):
    assert guest_service.rest_response.status_code == HTTPStatus.BAD_REQUEST
    assert "another project" in guest_service.rest_response.text


def test_sigterm_stops_service_without_pausing_deployments(service, guest_service):
    assert guest_service.exit_code == ExitCode.OK
    assert not service.api.get_deployment("run-suite/guest")["paused"]
