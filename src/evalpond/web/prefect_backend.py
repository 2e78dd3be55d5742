"""The `FlowRunBackend` of `evalpond up`, which starts and inspects flow runs through Prefect's API."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from socket import socket
from typing import Any
from uuid import UUID

import httpx
from fastapi import HTTPException
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound, PrefectException

from evalpond.core.auth_token import get_server_token
from evalpond.core.errors import describe_exception
from evalpond.flows.deployments import MANUAL_DEPLOYMENT_NAME
from evalpond.server.service import ServiceHandle
from evalpond.suites.project import Project
from evalpond.web.app import serve_app
from evalpond.web.dependencies import AppState, FlowRunState


@contextmanager
def serve_with_prefect_backend(service: ServiceHandle, listener: socket) -> Iterator[str]:
    """Serve the web application of `evalpond up` on `listener`, and yield its URL."""
    warehouse = Project.find(load_dotenv=False).open_warehouse()
    with get_client(sync_client=True) as client:
        app_state = AppState(warehouse, PrefectFlowRunBackend(service, client), get_server_token())
        with serve_app(app_state, listener) as url:
            yield url


@dataclass(frozen=True)
class PrefectFlowRunBackend:
    """Runs the manual deployment of `run-suite`. A failed request to Prefect raises HTTP 503."""

    service: ServiceHandle
    client: SyncPrefectClient

    def start_run(self, parameters: dict[str, Any]) -> str:
        try:
            return str(self.service.start_flow_run(f"run-suite/{MANUAL_DEPLOYMENT_NAME}", parameters))
        except (httpx.HTTPError, PrefectException) as error:
            raise _build_unavailable_error(error) from None

    def get_state(self, flow_run_id: str) -> FlowRunState:
        try:
            state = self.client.read_flow_run(UUID(flow_run_id)).state
        except ObjectNotFound:
            return FlowRunState("ended", "the flow run was deleted.")
        except (httpx.HTTPError, PrefectException) as error:
            raise _build_unavailable_error(error) from None
        if state is None or state.is_scheduled() or state.is_pending():
            return FlowRunState("queued")
        if not state.is_final():
            return FlowRunState("running")
        return FlowRunState("refused" if state.name == "BadInput" else "ended", state.message)

    def get_url(self, flow_run_id: str) -> str:
        return self.service.get_flow_run_url(flow_run_id)


def _build_unavailable_error(error: Exception) -> HTTPException:
    return HTTPException(503, f"The request to Prefect failed: {describe_exception(error)}. Try again.")
