"""The web server on a real loopback port: in the test's process without Prefect, or under `evalpond up`."""

import asyncio
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import pytest

from evalpond.core.errors import BadInput
from evalpond.engine.execution.context import prepare_run
from evalpond.engine.execution.progress_file import publish_progress
from evalpond.engine.pipeline import run_pipeline_blocking
from evalpond.engine.planning.options import RunOptions
from evalpond.engine.planning.plan import build_run_plan
from evalpond.flows.parameters import load_validated_suite
from evalpond.suites.project import Project
from evalpond.web.app import serve_app
from evalpond.web.dependencies import AppState, FlowRunState
from evalpond.web.listener import create_listener
from support.endpoint import FakeEndpoint
from support.service import ServiceProcess

AUTH_TOKEN = "the-token-of-these-tests"


@dataclass
class WebServerFixture:
    """A running web server. `client` sends the token.

    An in-process server has an `app_state`, and `evalpond up` has a `service`.
    """

    url: str
    token: str
    client: httpx.Client
    app_state: AppState | None = None
    service: ServiceProcess | None = None

    def save_suite(self, *cases, name="Saved", **fields):
        response = self.client.post("/api/evals/suites", json={"name": name, "cases": cases, **fields})
        assert response.status_code == 201, response.text
        return response.json()["suite"]


def make_saved_case(text, value=None, strategy="exact", **fields):
    """Build a case whose prompt is `text`. Without a `value`, it passes on a target that echoes its input."""
    expected = {"strategy": strategy, "value": value or text}
    return {
        "name": text[:200],
        "input": {"messages": [{"role": "user", "content": text}]},
        "expected": expected,
    } | fields


class InProcessFlowRunBackend:
    """A `FlowRunBackend` that runs the flow's validation and stages in a thread, without Prefect."""

    def __init__(self):
        self.states, self.threads = {}, []

    def start_run(self, parameters):
        run_id = str(uuid.uuid4())
        self.states[run_id] = FlowRunState("running")
        self.threads.append(threading.Thread(target=self._execute_run, args=(run_id, dict(parameters))))
        self.threads[-1].start()
        return run_id

    def get_state(self, flow_run_id):
        return self.states.get(flow_run_id, FlowRunState("ended"))

    def get_url(self, flow_run_id):
        return f"http://127.0.0.1:4200/runs/flow-run/{flow_run_id}"

    def _execute_run(self, run_id, parameters):
        state = FlowRunState("ended")
        try:
            project, name, options = Project.find(), parameters.pop("suite"), RunOptions.parse(parameters)
            plan = build_run_plan(project, load_validated_suite(project, name, options), options)
            run = prepare_run(plan, run_id=run_id)
            with publish_progress(run):
                run_pipeline_blocking(run, flow_run_id=run_id)
        except BadInput as error:
            state = FlowRunState("refused", str(error))
        finally:
            self.states[run_id] = state


@contextmanager
def serve_web_in_process(token=AUTH_TOKEN):
    """Serve the project in the working directory."""
    backend = InProcessFlowRunBackend()
    app_state = AppState(Project.find(load_dotenv=False).open_warehouse(), backend, token)
    with (
        create_listener(0) as listener,
        serve_app(app_state, listener) as url,
        create_client(url, token) as client,
    ):
        yield WebServerFixture(url, token, client, app_state=app_state)
    for thread in backend.threads:
        thread.join()


@pytest.fixture
def web(isolated_project):
    with serve_web_in_process() as server:
        yield server


@contextmanager
def serve_web_with_prefect(project_directory):
    """Run a real `evalpond up`, with its Prefect server, in `project_directory`."""
    service = ServiceProcess(project_directory)
    service.start()
    try:
        with create_client(service.web_url, service.token) as client:
            yield WebServerFixture(service.web_url, service.token, client, service=service)
    finally:
        service.stop()


@contextmanager
def serve_openai_endpoint():
    """Yield a `FakeEndpoint` that receives the calls to the provider `openai`."""
    with FakeEndpoint() as endpoint, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", endpoint.url)
        yield endpoint


def make_blocking_handler(release_event, should_block):
    """Build an echo handler that delays requests matching `should_block` until `release_event` is set."""

    async def handle_request(request):
        while should_block(request) and not release_event.is_set():
            await asyncio.sleep(0.02)
        return request.prompt

    return handle_request


def create_client(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # The server has no TLS, and `verify=False` saves loading the certificate store for each client.
    return httpx.Client(base_url=url, headers=headers, trust_env=False, verify=False, timeout=120)
