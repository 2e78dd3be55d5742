"""One real Prefect server on loopback, shared by the tests in the xdist group "prefect"."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import pytest
from filelock import FileLock

from support.prefect_api import PrefectApi, poll_until


class PrefectServer(PrefectApi):
    """The shared server's API. `env` connects a subprocess to it."""

    def __init__(self, url, home_directory):
        super().__init__(url)
        self.url = url
        self.env = {"PREFECT_API_URL": f"{url}/api", "PREFECT_HOME": str(home_directory / "client")}

    def is_healthy(self):
        with suppress(httpx.TransportError):
            return self.request("GET", "/health")

    @contextmanager
    def connect_in_process(self):
        """Make flows in the test's own process use this server."""
        from prefect import settings

        from evalpond.server.prefect_workarounds import flush_events_and_logs

        client_settings = {
            settings.PREFECT_API_URL: self.env["PREFECT_API_URL"],
            settings.PREFECT_LOCAL_STORAGE_PATH: f"{self.env['PREFECT_HOME']}/storage",
        }
        with settings.temporary_settings(client_settings):
            try:
                yield
            finally:
                flush_events_and_logs()


def copy_migrated_database(tmp_path_factory, prefect_home):
    """Copy an empty Prefect database to `prefect_home`. Migrating one takes most of a server's startup."""
    base_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base_directory = base_directory.parent  # All workers of the session share it.
    template_home = base_directory / "prefect-template"
    with FileLock(template_home.with_suffix(".lock")):
        if not template_home.exists():
            temp_home = tmp_path_factory.mktemp("migration")
            command = [sys.executable, "-P", "-m", "prefect", "server", "database", "upgrade", "--yes"]
            subprocess.run(command, cwd=temp_home, env=_build_server_environment(temp_home), check=True)
            temp_home.rename(template_home)
    prefect_home.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in template_home.glob("prefect.db*"):
        shutil.copy(path, prefect_home)


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    home_directory = tmp_path_factory.mktemp("prefect")
    copy_migrated_database(tmp_path_factory, home_directory)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    server = PrefectServer(f"http://127.0.0.1:{port}", home_directory)
    command = [sys.executable, "-m", "uvicorn", "--factory", "prefect.server.api.server:create_app"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"]
    environment = _build_server_environment(home_directory)
    log_path = home_directory / "server.log"
    with log_path.open("w") as log_file:
        process = subprocess.Popen(
            command, cwd=home_directory, env=environment, stdout=log_file, stderr=log_file
        )
    try:
        poll_until(lambda: process.poll() is not None or server.is_healthy(), 180)
        assert process.poll() is None, log_path.read_text()
        yield server
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def connected_server(prefect_server, monkeypatch):
    """The shared server, with the environment set so that subprocesses use it."""
    for name, value in prefect_server.env.items():
        monkeypatch.setenv(name, value)
    return prefect_server


def _build_server_environment(home_directory):
    return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")} | {
        "DO_NOT_TRACK": "1",
        "PREFECT_HOME": str(home_directory),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
        "PREFECT_SERVER_UI_ENABLED": "false",
    }
