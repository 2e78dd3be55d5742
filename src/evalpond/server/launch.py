"""The execution of a run that the command line has planned, as a Prefect flow run."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import httpx

from evalpond.core.auth_token import get_server_token
from evalpond.core.summary import RunSummary
from evalpond.engine.execution.context import PreparedRun
from evalpond.reports.progress import show_progress
from evalpond.server.prefect_server import ManagedPrefectServer, check_prefect_connection, find_free_port
from evalpond.server.prefect_workarounds import flush_events_and_logs
from evalpond.server.state import find_running_service
from evalpond.warehouse.warehouse import Warehouse


def launch_flow_run(
    prepared_run: PreparedRun, dask_address: str | None, report_and_exit: Callable[[RunSummary], NoReturn]
) -> RunSummary:
    """Execute `prepared_run` as a Prefect flow run, and return its summary.

    The server is that of a running `evalpond up`, or else the one in the user's Prefect settings, or else a
    temporary one.

    Args:
        prepared_run: The run to execute.
        dask_address: The address of a Dask scheduler, or None to execute the run in this process.
        report_and_exit: Called with the summary, inside the flow, if `evalpond up` and its server stopped
            during the run. It must terminate the process without raising, because Prefect would spend
            minutes trying to send the last states and events.
    """
    # The terminal shows our progress and summary. Prefect's log records still reach its UI.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    warehouse = prepared_run.warehouse
    if (service := find_running_service(warehouse)) and service.prefect_port:
        ManagedPrefectServer(
            warehouse, service.prefect_port, get_server_token()
        ).configure_client_environment()
    from prefect import flow

    from evalpond.flows.runtime import build_final_state
    from evalpond.flows.suite_flow import SUITE_FLOW_NAME, TASK_RUNNER, execute_run
    from evalpond.tasks.artifacts import publish_run

    summary: RunSummary | None = None

    # The parameters only label the flow run in Prefect's UI.
    @flow(name=SUITE_FLOW_NAME, flow_run_name="{suite}", task_runner=TASK_RUNNER)
    def run_suite(suite: str, targets: list[str]) -> Any:
        nonlocal summary
        with show_progress(prepared_run.progress):
            summary = execute_run(prepared_run, dask_address)
        if service and service.prefect_port and find_running_service(warehouse) != service:
            report_and_exit(summary)
        publish_run(summary)
        return build_final_state(summary)

    with _connect_to_server(warehouse):
        try:
            state = run_suite(
                prepared_run.plan.suite.name, list(prepared_run.plan.targets), return_state=True
            )
            if summary is None:
                state.result()  # Raises the exception that ended the flow.
        except httpx.TransportError:
            if summary is None:  # A stored run is valid even if the server has become unreachable.
                raise
    assert summary is not None
    return summary


@contextmanager
def _connect_to_server(warehouse: Warehouse) -> Iterator[None]:
    """Connect to the server in Prefect's settings, or to a temporary server if they name none."""
    from prefect import settings

    if settings.get_current_settings().api.url:
        check_prefect_connection(
            "Check that it is running, and check PREFECT_API_URL or EVALPOND_TOKEN. Or run with --no-prefect."
        )
        yield
        return
    server = ManagedPrefectServer(warehouse, find_free_port(), secrets.token_urlsafe(), is_temporary=True)
    # Prefect has already read its settings, so changing the environment alone would have no effect.
    connection_settings: dict[Any, str] = {
        settings.PREFECT_API_URL: server.api_url,
        settings.PREFECT_API_AUTH_STRING: server.auth_string,
    }
    with server.run(), settings.temporary_settings(connection_settings):
        try:
            yield
        finally:
            flush_events_and_logs()
