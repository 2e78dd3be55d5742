"""`evalpond run --prefect`, on a configured server and on a temporary one."""

import json
import os
import re
import signal
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest

from evalpond.core.summary import ExitCode
from support.cli import (
    invoke_cli,
    make_model_config,
    query_rows,
    run_cli_subprocess,
    start_cli_subprocess,
    wait_for_exit,
    wait_until,
)
from support.endpoint import FakeEndpoint
from support.prefect import copy_migrated_database
from support.prefect_api import poll_until
from support.service import (
    enter_project,
    get_running_commands,
    list_child_pids,
    make_hanging_endpoint,
    write_sequential_suite,
)

pytestmark = pytest.mark.slow
uses_shared_server = pytest.mark.xdist_group("prefect")
uses_temporary_server = pytest.mark.xdist_group("shutdown")

API_KEY = "made-up-key-0123456789"
TARGET_NAMES = ("plain", "Say It")


def query_stored_rows(run):
    """Return the results, scores and metrics of each experiment, without ids and latencies."""
    excluded_columns = {
        "results": "experiment_id, latency_ms, queued",
        "scores": "experiment_id",
        "metrics": "experiment_id",
    }
    return [
        query_rows(
            f"SELECT * EXCLUDE ({columns}) FROM {view} "
            f"WHERE experiment_id = '{experiment['id']}' ORDER BY ALL"
        )
        for experiment in run["experiments"]
        for view, columns in excluded_columns.items()
    ]


@pytest.fixture(scope="module")
def completed_run(prefect_server, tmp_path_factory):
    """One suite, run as a flow and then without Prefect."""
    with (
        enter_project(tmp_path_factory.mktemp("project"), {"MY_KEY": API_KEY}),
        FakeEndpoint(lambda request: request.prompt.replace("7", "seven")) as endpoint,
    ):
        target = make_model_config(endpoint, api_key_env="MY_KEY", price={"input": 1, "output": 2})
        targets = dict(zip(TARGET_NAMES, [target, target | {"prompt": "say {{ input }}"}], strict=True))
        write_sequential_suite("echo", endpoint, 30, evaluators=["exact", "contains"], targets=targets)
        with prefect_server.connect_in_process():
            flow_result = invoke_cli("run", "echo", "--prefect", "--json")
        direct_result = invoke_cli("run", "echo", "--no-prefect", "--json")
        assert flow_result.exit_code == ExitCode.OK, flow_result.stderr
        assert direct_result.exit_code == ExitCode.OK, direct_result.stderr
        flow_run_id = flow_result.json["experiments"][0]["flow_run_id"]
        artifacts = prefect_server.list_flow_run_resources("artifacts", flow_run_id)
        return SimpleNamespace(
            flow_result=flow_result,
            direct_result=direct_result,
            flow_rows=query_stored_rows(flow_result.json),
            direct_rows=query_stored_rows(direct_result.json),
            flow_run=prefect_server.list_flow_run_resources("flow_runs", flow_run_id)[0],
            tasks=prefect_server.wait_for_completed_tasks(flow_run_id, 12),
            artifacts=sorted(artifacts, key=lambda artifact: artifact["key"]),
        )


@uses_shared_server
def test_flow_run_stores_same_rows_as_direct_run(completed_run):
    assert [experiment["passed"] for experiment in completed_run.flow_result.json["experiments"]] == [27, 0]
    assert [len(rows) for rows in completed_run.flow_rows] == [30, 60, 3] * 2
    assert completed_run.flow_rows == completed_run.direct_rows


@uses_shared_server
def test_direct_run_has_no_flow_run_id(completed_run):
    assert completed_run.direct_result.json["experiments"][0]["flow_run_id"] is None


@uses_shared_server
def test_flow_run_completes_under_suite_name(completed_run):
    assert completed_run.flow_run["name"] == "echo"
    assert completed_run.flow_run["state_type"] == "COMPLETED"


@uses_shared_server
def test_flow_run_has_task_per_stage(completed_run):
    expected_names = ["load dataset", "report", *(f"materialize {name}" for name in TARGET_NAMES)]
    expected_names += [
        f"{stage} {name}, shard {shard_number}"
        for stage in ("call", "evaluate")
        for name in TARGET_NAMES
        for shard_number in (1, 2)
    ]
    assert sorted(task["name"] for task in completed_run.tasks) == sorted(expected_names)


@uses_shared_server
def test_flow_run_has_verdict_artifact_per_target(completed_run):
    artifacts = completed_run.artifacts
    verdict_keys = [
        artifact["key"] for artifact in artifacts if artifact["description"].startswith("Verdict")
    ]
    assert re.fullmatch(r"echo--plain echo--say-it-\w{6}", " ".join(verdict_keys))
    assert "90" in artifacts[0]["data"]


@uses_shared_server
def test_flow_run_does_not_expose_api_key(completed_run):
    assert API_KEY not in json.dumps([completed_run.flow_run, completed_run.tasks, completed_run.artifacts])
    assert API_KEY not in completed_run.flow_result.stdout + completed_run.flow_result.stderr


@pytest.fixture(scope="module")
def failed_gate_result(prefect_server, tmp_path_factory):
    """A run that fails its gate. It has its own process, so that Prefect's log output is captured."""
    with (
        enter_project(tmp_path_factory.mktemp("project"), prefect_server.env | {"MY_KEY": API_KEY}),
        FakeEndpoint(lambda request: "wrong") as endpoint,
    ):
        Path("evalpond.yaml").write_text("prefect: true")
        targets = {"a": make_model_config(endpoint, api_key_env="MY_KEY")}
        write_sequential_suite("gated", endpoint, 2, targets=targets, gate={"min_pass_rate": 0.9})
        return run_cli_subprocess("run", "gated", "--json")


@uses_shared_server
def test_failed_gate_exits_without_traceback(failed_gate_result):
    assert failed_gate_result.exit_code == ExitCode.GATE_FAILED
    assert "Traceback" not in failed_gate_result.stderr


@uses_shared_server
def test_failed_gate_output_does_not_expose_api_key(failed_gate_result):
    assert API_KEY not in failed_gate_result.stdout + failed_gate_result.stderr


@uses_shared_server
def test_failed_gate_fails_flow_run(prefect_server, failed_gate_result):
    state = prefect_server.get_flow_run_state(failed_gate_result.json["experiments"][0]["flow_run_id"])
    assert state["type"] == "FAILED"
    assert state["name"] == "GateFailed"
    assert "min_pass_rate" in state["message"]


def test_unreachable_server_is_bad_input():
    from prefect import settings

    with socket.socket() as non_listening_socket, FakeEndpoint() as endpoint:
        non_listening_socket.bind(("127.0.0.1", 0))
        api_url = f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}/api"
        write_sequential_suite("suite", endpoint)
        with settings.temporary_settings({settings.PREFECT_API_URL: api_url}):
            result = invoke_cli("run", "suite", "--prefect")

    assert result.exit_code == ExitCode.BAD_INPUT
    assert "--no-prefect" in result.stderr
    assert endpoint.requests == []


@pytest.fixture(scope="module")
def interrupted_run(tmp_path_factory):
    """A run on a temporary server that receives Ctrl-C during its fourth call."""
    project_directory = tmp_path_factory.mktemp("project")
    copy_migrated_database(tmp_path_factory, project_directory / ".evalpond" / "prefect")
    with (
        enter_project(project_directory, {"PREFECT_HOME": str(project_directory / "user-prefect-home")}),
        make_hanging_endpoint(4) as endpoint,
    ):
        write_sequential_suite("suite", endpoint, 9)
        process = start_cli_subprocess("run", "suite", "--prefect", "--json")
        wait_until(lambda: len(endpoint.requests) == 4 or process.poll() is not None, 180)
        child_pids = list_child_pids(process)
        process.send_signal(signal.SIGINT)
        return SimpleNamespace(
            result=wait_for_exit(process),
            running_commands=get_running_commands(child_pids),
            result_counts=query_rows("SELECT passed, pending FROM experiments"),
        )


@uses_temporary_server
def test_ctrl_c_exits_without_traceback(interrupted_run):
    assert interrupted_run.result.exit_code == ExitCode.INTERRUPTED, interrupted_run.result.stderr
    assert "Traceback" not in interrupted_run.result.stderr


@uses_temporary_server
def test_ctrl_c_stores_received_outputs(interrupted_run):
    assert interrupted_run.result_counts == [{"passed": 3, "pending": 6}]


@uses_temporary_server
def test_ctrl_c_stops_temporary_server(interrupted_run):
    assert interrupted_run.running_commands == {}


@uses_temporary_server
def test_temporary_server_exits_when_command_is_killed(tmp_path):
    """The server is still starting here. test_shutdown.py kills the parent of one that is serving."""
    with FakeEndpoint() as endpoint:
        write_sequential_suite("suite", endpoint)
        process = start_cli_subprocess(
            "run", "suite", "--prefect", env={"PREFECT_HOME": str(tmp_path / "home")}
        )

        def find_server_pids():
            child_pids = list_child_pids(process)
            return child_pids and "prefect_main" in str(get_running_commands(child_pids)) and child_pids

        server_pids = poll_until(find_server_pids)
        process.kill()
        wait_for_exit(process)

    try:
        poll_until(lambda: not get_running_commands(server_pids), 15)
    finally:
        for pid in get_running_commands(server_pids):
            os.kill(pid, signal.SIGKILL)
