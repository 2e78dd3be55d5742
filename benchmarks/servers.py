"""The servers that the timed commands call. Each is a separate process that listens on loopback."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

START_TIMEOUT_SECONDS = 120

# Excludes the user's API keys, servers, proxies and warehouse.
BASE_ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("EVALPOND_", "INSPECT_", "LOGFIRE_", "OPENAI_", "OTEL_", "PREFECT_"))
    and not name.upper().endswith("_PROXY")
}


@contextmanager
def start_model_server() -> Iterator[str]:
    """Yield the URL of a running model_server.py."""
    with _start_server([str(Path(__file__).with_name("model_server.py"))], BASE_ENVIRONMENT) as url:
        yield url


@contextmanager
def start_prefect_server() -> Iterator[dict[str, str]]:
    """Yield the environment variables that connect a client to a running Prefect server."""
    auth_string = f"benchmark:{secrets.token_urlsafe()}"
    with TemporaryDirectory() as home_directory:
        settings = {
            "PREFECT_HOME": home_directory,
            "PREFECT_SERVER_API_AUTH_STRING": auth_string,
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_UI_ENABLED": "false",
        }
        arguments = ["-P", "-m", "uvicorn", "--factory", "prefect.server.api.server:create_app"]
        arguments += ["--log-level", "warning", "--host", "127.0.0.1", "--port"]
        with _start_server(arguments, BASE_ENVIRONMENT | settings) as url:
            yield settings | {"PREFECT_API_URL": f"{url}/api", "PREFECT_API_AUTH_STRING": auth_string}


@contextmanager
def start_evalpond_service(directory: Path, environment: dict[str, str]) -> Iterator[dict[str, str]]:
    """Run `evalpond up` in `directory`, and yield the variables that run_evalpond_rest.py reads."""
    token = secrets.token_urlsafe()
    variables = {"EVALPOND_TOKEN": token, "EVALPOND_HOME": str(directory / "served")}
    arguments = ["-m", "evalpond", "up", "--existing-server", "--port"]
    with _start_server(arguments, environment | variables, directory) as url:
        # The service listens before it is ready, so wait for a response.
        request = Request(f"{url}/api/evals/golden-set", headers={"Authorization": f"Bearer {token}"})
        build_opener(ProxyHandler({})).open(request, timeout=START_TIMEOUT_SECONDS).close()
        yield {"UP_URL": url, "EVALPOND_TOKEN": token}


@contextmanager
def _start_server(
    arguments: list[str], environment: dict[str, str], directory: Path | None = None
) -> Iterator[str]:
    """Run Python with `arguments` followed by a free port, and yield the URL once the port is open."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, *arguments, str(port)]
    with subprocess.Popen(command, env=environment, cwd=directory, stdout=subprocess.DEVNULL) as server:
        try:
            _wait_until_listening(server, port)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def _wait_until_listening(server: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    sys.exit(f"The server did not start: {server.args}")
