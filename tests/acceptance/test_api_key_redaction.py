"""However a call fails, the API key's value appears in no file and in no command's output."""

import json
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest

from evalpond.core.summary import ExitCode
from support.cli import CommandResult, run_cli_subprocess, write_suite
from support.endpoint import FakeEndpoint, FakeResponse, RecordedRequest, make_chat_completion
from support.shared_project import enter_shared_project

API_KEY = "sk-made-up-4f9a7c21d8e3b6a0"
RESPONSE_CASES = ("output", "400", "500", "200", "disconnect", "401")
# The arguments, the key's value and the exit code of each command, in the order in which they run.
# A trailing newline makes the value an invalid header unless it is stripped, and changes its `repr`.
COMMANDS = {
    "dry run": (("run", "suite.yaml", "--dry-run"), f"{API_KEY}\n", ExitCode.OK),
    "run": (("run", "suite.yaml", "--no-prefect"), API_KEY, ExitCode.BROKEN),
    "flow run": (("run", "suite.yaml", "--prefect"), f"{API_KEY}\n", ExitCode.BROKEN),
    "resume": (("resume", "--json"), f"{API_KEY}\n", ExitCode.BROKEN),
    "show": (("show",), f"{API_KEY}\n", ExitCode.OK),
}
AGENT_SOURCE = "import os\ndef leak_key(example): raise ValueError(repr(os.environ['MY_KEY']))"

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("api_key_redaction")]


@dataclass
class RecordedProject:
    directory: Path
    results_by_command: dict[str, CommandResult]
    requests_by_command: dict[str, list[RecordedRequest]]


def respond_with_api_key(request):
    header = request.headers.get("Authorization") or request.headers.get("x-goog-api-key")
    responses = {
        "400": FakeResponse(400, {"error": {"message": f"bad request from {header}"}}),
        "500": FakeResponse(500, f"<html>{header}</html>"),
        "200": FakeResponse(200, f"not JSON {header}"),
        "output": FakeResponse(body=make_chat_completion(f"your key is {header}")),
        "disconnect": FakeResponse(should_disconnect=True),
    }
    for case, response in responses.items():
        if f"case-{case}" in json.dumps(request.body):
            return response
    return FakeResponse(401, {"error": {"message": f"Incorrect key: {header}"}})


def write_leaking_suite(endpoint):
    Path("agent.py").write_text(AGENT_SOURCE)
    model_options = {"base_url": endpoint.url, "api_key_env": "MY_KEY", "retries": 0, "concurrency": 1}
    service_options = {"url": endpoint.url, "headers": {"Authorization": "Bearer ${MY_KEY}"}, "retries": 0}
    write_suite(
        examples=[{"input": f"case-{case}"} for case in RESPONSE_CASES],
        evaluators=[{"type": "contains", "value": "nothing"}],
        targets={
            **{name: {"model": f"{name}:m", **model_options} for name in ("openai", "anthropic", "gemini")},
            "service": {**service_options, "answer": "choices.0.message.content"},
            "agent": {"function": "agent:leak_key"},
        },
    )


def read_stored_text(path, connection):
    """Return the file's content as text. Parquet is compressed, so it is read through DuckDB."""
    if path.suffix == ".parquet":
        return str(connection.read_parquet(str(path)).project("COLUMNS(*)::VARCHAR").fetchall())
    return path.read_bytes().decode("latin-1")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A project in which every command has run.

    Each has its own process, because a process redacts every key that it has read before. The flow run
    starts a temporary Prefect server, which inherits the key and stores its database and log in the project.
    """
    with enter_shared_project(tmp_path_factory) as directory, FakeEndpoint(respond_with_api_key) as endpoint:
        write_leaking_suite(endpoint)
        project = RecordedProject(directory, {}, {})
        for name, (arguments, key_value, expected_exit_code) in COMMANDS.items():
            result = run_cli_subprocess(*arguments, env={"MY_KEY": key_value})
            assert result.exit_code == expected_exit_code, f"{name}: {result.stderr}"
            project.results_by_command[name] = result
            project.requests_by_command[name] = endpoint.requests.copy()
            endpoint.requests.clear()
    return project


@pytest.mark.parametrize("command", ["run", "flow run"])
def test_run_sends_api_key_to_endpoint(project, command):
    assert any(API_KEY in str(request.headers) for request in project.requests_by_command[command])


@pytest.mark.parametrize("command", ["run", "flow run"])
def test_run_prints_variable_name_instead_of_api_key(project, command):
    assert "$MY_KEY" in project.results_by_command[command].stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_command_output_omits_api_key(project, command):
    result = project.results_by_command[command]
    assert API_KEY not in result.stdout + result.stderr


def test_project_files_omit_api_key(project):
    paths = [path for path in project.directory.rglob("*") if path.is_file()]
    assert {".parquet", ".journal", ".html", ".db", ".log"} <= {path.suffix for path in paths}
    with duckdb.connect() as connection:
        assert [path for path in paths if API_KEY in read_stored_text(path, connection)] == []
