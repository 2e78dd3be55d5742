"""An `evalpond up` that is killed during a run, restarted, and then stopped with Ctrl-C."""

import os
import signal
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from evalpond.core.summary import ExitCode
from support.cli import invoke_cli, start_cli_subprocess, wait_for_exit, wait_until
from support.endpoint import FakeEndpoint
from support.prefect_api import poll_until
from support.service import (
    MONTHLY_SCHEDULE,
    create_service,
    get_running_commands,
    list_child_pids,
    make_blocking_handler,
    make_hanging_endpoint,
    query_result_counts,
    write_sequential_suite,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("shutdown")]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    service = create_service(tmp_path_factory)
    yield service
    if service.process:
        service.stop()


def make_flow_run_overdue(service, flow_run_id):
    """Move the flow run's start time years into the past, while the server is down."""
    database_path = service.project_directory / ".evalpond/prefect/prefect.db"
    with closing(sqlite3.connect(database_path)) as connection, connection:
        connection.execute(
            "UPDATE flow_run SET expected_start_time = ?1, next_scheduled_start_time = ?1 WHERE id = ?2",
            ("2020-01-01 00:00:00.000000", flow_run_id),
        )


@pytest.fixture(scope="module")
def killed_run(service):
    """A run whose service is killed, and which is retried after a restart. The service keeps running."""
    run = SimpleNamespace()
    with service.enter_project(), make_hanging_endpoint(3) as endpoint, FakeEndpoint() as other_endpoint:
        # A scheduled suite's deployment has one concurrency slot, which the retry needs.
        write_sequential_suite("killed", endpoint, 6, schedule=MONTHLY_SCHEDULE)
        write_sequential_suite("overdue", other_endpoint, schedule=MONTHLY_SCHEDULE)
        service.start()
        flow_run_id = service.api.trigger_deployment("run-suite/killed")
        overdue_id = poll_until(lambda: service.api.list_flow_runs("run-suite/overdue"))[0]["id"]
        wait_until(lambda: len(endpoint.requests) == 3)

        run.child_pids = list_child_pids(service.process)
        service.process.kill()
        service.process.wait()
        poll_until(lambda: not get_running_commands(run.child_pids), 30)
        run.cli_result = invoke_cli("run", "overdue", "--json")
        make_flow_run_overdue(service, overdue_id)

        service.start()
        run.overdue_state = service.api.get_flow_run_state(overdue_id)
        run.state_after_restart = service.api.get_flow_run_state(flow_run_id)
        service.api.retry_flow_run(flow_run_id)
        run.retried_state = service.api.wait_for_final_state(flow_run_id)
        run.prompts = [request.prompt for request in endpoint.requests]
        run.result_counts = query_result_counts("killed")
    return run


def test_kill_leaves_no_child_process(killed_run):
    assert len(killed_run.child_pids) >= 2
    assert get_running_commands(killed_run.child_pids) == {}


def test_cli_run_after_kill_runs_without_prefect(killed_run):
    assert killed_run.cli_result.json["experiments"][0]["flow_run_id"] is None


def test_restart_marks_overdue_scheduled_run_missed(killed_run):
    assert killed_run.overdue_state["name"] == "Missed"


def test_restart_marks_killed_run_crashed(killed_run):
    assert killed_run.state_after_restart["type"] == "CRASHED"


def test_retry_after_kill_resumes_run(killed_run):
    assert killed_run.retried_state["name"] == "Completed"
    assert killed_run.prompts == [f"text {index}" for index in (0, 1, 2, 2, 3, 4, 5)]
    assert killed_run.result_counts == [{"version": 1, "passed": 6, "pending": 0}]


@pytest.fixture(scope="module")
def interrupted_service(service, killed_run):
    """The restarted service after Ctrl-C, sent during a deployment's run and a run from the command line."""
    with (
        service.enter_project(),
        make_hanging_endpoint(3) as endpoint,
        FakeEndpoint(make_blocking_handler(lambda: service.process.returncode is not None)) as cli_endpoint,
    ):
        write_sequential_suite("interrupted", endpoint, 6)
        write_sequential_suite("cli", cli_endpoint)
        service.api.trigger_deployment(suite="interrupted")
        cli_process = start_cli_subprocess("run", "cli", "--json")
        wait_until(lambda: len(endpoint.requests) == 3 and cli_endpoint.requests)
        child_pids = list_child_pids(service.process)
        os.killpg(service.process.pid, signal.SIGINT)
        return SimpleNamespace(
            exit_code=service.process.wait(60),
            cli_result=wait_for_exit(cli_process),
            running_commands=get_running_commands(child_pids),
            result_counts=query_result_counts("interrupted"),
        )


def test_ctrl_c_exits_cleanly(service, interrupted_service):
    assert interrupted_service.exit_code == ExitCode.OK
    assert "Traceback" not in service.log_text


def test_ctrl_c_leaves_no_child_process(interrupted_service):
    assert interrupted_service.running_commands == {}


def test_ctrl_c_stores_outputs_of_cancelled_run(interrupted_service):
    assert interrupted_service.result_counts == [{"version": 1, "passed": 2, "pending": 4}]


def test_cli_run_completes_after_service_stops(interrupted_service):
    result = interrupted_service.cli_result
    [experiment] = result.json["experiments"]
    assert result.exit_code == ExitCode.OK
    assert experiment["passed"] == 4
    assert experiment["flow_run_id"]
    assert "Traceback" not in result.stderr
