"""A real `evalpond up` process, and helpers for the tests that start processes."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from support.cli import make_echo_examples, make_model_config, query_rows, write_suite
from support.endpoint import FakeEndpoint, FakeResponse
from support.prefect import copy_migrated_database
from support.prefect_api import PrefectApi, poll_until
from support.shared_project import isolate_project

# It is practically never due during a test, but the server still creates its next runs.
MONTHLY_SCHEDULE = {"interval": "30d"}


class ServiceProcess:
    """`evalpond up` in `project_directory`, on free ports. `api` is None until it has started a server."""

    def __init__(self, project_directory):
        self.project_directory = project_directory
        address = ("127.0.0.1", 0)
        with socket.create_server(address) as prefect_socket, socket.create_server(address) as web_socket:
            self.prefect_port = prefect_socket.getsockname()[1]
            self.web_port = web_socket.getsockname()[1]
        self.web_url = f"http://127.0.0.1:{self.web_port}"
        self.prefect_url = f"http://127.0.0.1:{self.prefect_port}"
        self.env = {
            "XDG_STATE_HOME": str(project_directory / "state"),
            "PREFECT_HOME": str(project_directory / "user-prefect-home"),
        }
        self.token_file = project_directory / "state" / "evalpond" / "token"
        self.process = None
        self.api = None

    def start(self, *options):
        # A shell's background job ignores Ctrl-C, and the process would inherit that.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("EVALPOND_", "PREFECT_"))
        }
        command = [sys.executable, "-P", "-m", "evalpond", "up", "--port", str(self.web_port)]
        command += options or ["--prefect-port", str(self.prefect_port)]
        with (self.project_directory / "up.log").open("w") as log_file:
            self.process = subprocess.Popen(
                command,
                cwd=self.project_directory,
                env=environment | self.env,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )
        poll_until(lambda: "Ready" in self.log_text or self.process.poll() is not None)
        assert self.process.poll() is None, self.log_text
        if "--existing-server" not in options:
            # One attempt, like Prefect's UI: this server must never respond with 503.
            self.api = PrefectApi(self.prefect_url, self.token, max_attempts=1)

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    @property
    def log_text(self):
        return (self.project_directory / "up.log").read_text()

    @property
    def token(self):
        return self.token_file.read_text().strip()

    def enter_project(self):
        return enter_project(self.project_directory, self.env)

    def call_prefect_api(self, method, path, body=None):
        return self.api.request(method, path, body)

    def list_flow_runs(self, full_name):
        return self.api.list_flow_runs(full_name)

    def get_flow_run_state(self, flow_run_id):
        return self.api.get_flow_run_state(flow_run_id)

    def wait_for_final_state(self, flow_run_id):
        return self.api.wait_for_final_state(flow_run_id)


def create_service(tmp_path_factory):
    """Return a service that is not started yet, in a new project whose Prefect database is migrated."""
    service = ServiceProcess(tmp_path_factory.mktemp("service"))
    copy_migrated_database(tmp_path_factory, service.project_directory / ".evalpond" / "prefect")
    return service


@contextmanager
def enter_project(project_directory, env=None):
    """Do for a module-scoped fixture what `isolated_project` does for a test, and add `env`."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate_project(monkeypatch, project_directory)
        for name, value in (env or {}).items():
            monkeypatch.setenv(name, value)
        yield


def write_sequential_suite(name, endpoint, example_count=4, **keys):
    """Write NAME.yml, whose target `a` sends the echo examples to `endpoint` one at a time."""
    defaults = {
        "examples": make_echo_examples(example_count),
        "evaluators": ["exact"],
        "targets": {"a": make_model_config(endpoint, concurrency=1)},
    }
    return write_suite(f"{name}.yml", **defaults | keys)


def make_hanging_endpoint(request_number):
    """Return an echo endpoint that never responds to its request `request_number`, counted from 1."""

    def build_response(request):
        return FakeResponse(delay_seconds=600) if len(endpoint.requests) == request_number else request.prompt

    endpoint = FakeEndpoint(build_response)
    return endpoint


def make_blocking_handler(is_released):
    """Return an endpoint handler that echoes a request once `is_released()` is true."""

    async def build_response(request):
        while not is_released():
            await asyncio.sleep(0.05)
        return request.prompt

    return build_response


def query_result_counts(suite_name):
    return query_rows(
        f"SELECT version, passed, pending FROM experiments WHERE suite = '{suite_name}' ORDER BY version"
    )


def list_child_pids(process):
    return subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, text=True).stdout.split()


def get_running_commands(pids):
    """Return the command line of each process in `pids` that is alive and not a zombie, by pid."""
    assert pids
    command = ["ps", "-ww", "-o", "pid=,stat=,args=", "-p", ",".join(pids)]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    rows = (line.split(None, 2) for line in lines)
    return {int(pid): command_line for pid, state, command_line in rows if "Z" not in state}
