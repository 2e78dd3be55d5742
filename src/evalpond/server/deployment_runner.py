"""The runner of a project's deployments, and the cleanup of flow runs that a previous service left behind.

The runner starts each flow run in a separate process, and updates the deployments when files change.
"""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import httpx
from prefect import State, get_client
from prefect.client.orchestration import PrefectClient, SyncPrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import (
    DeploymentFilter,
    DeploymentFilterId,
    DeploymentFilterTags,
    FlowRunFilter,
)
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import DeploymentApplyError
from prefect.exceptions import PrefectException, PrefectHTTPStatusError
from prefect.runner import Runner
from prefect.states import Cancelled, Crashed

from evalpond.core.errors import BadInput, describe_exception
from evalpond.flows.deployments import (
    MANUAL_DEPLOYMENT_NAME,
    DeploymentSpec,
    ProjectSnapshot,
    build_deployments,
    is_managed_deployment,
    read_file_signatures,
)
from evalpond.server.prefect_server import ManagedPrefectServer
from evalpond.server.prefect_workarounds import delete_concurrency_leases, set_parameter_schema
from evalpond.server.state import is_locked
from evalpond.suites.project import Project
from evalpond.warehouse.run_directory import list_unfinished_run_ids
from evalpond.warehouse.warehouse import Warehouse

_POLL_INTERVAL_SECONDS = 0.5
_STARTUP_POLL_INTERVAL_SECONDS = 0.02

_ACTIVE_FLOW_RUN_FILTER = FlowRunFilter.model_validate(
    {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
)
_CRASHED_MESSAGE = (
    "`evalpond up` was killed during this run. Its outputs so far are stored. "
    "To resume it, press Retry or run the deployment resume/manual."
)


def clean_up_stale_flow_runs(warehouse: Warehouse, server: ManagedPrefectServer | None, tag: str) -> None:
    """Mark the flow runs that a killed service left active as Crashed, and overdue scheduled ones as Missed.

    Args:
        warehouse: The project's warehouse.
        server: The server that this service started, or None if it uses an existing server.
        tag: The tag of this project's deployments.
    """
    project_filter = DeploymentFilter(tags=DeploymentFilterTags(all_=[tag]))
    has_live_run = any(is_locked(warehouse, f"run-{run_id}") for run_id in list_unfinished_run_ids(warehouse))
    # On the project's server with no live run, every active flow run and every occupied slot is stale.
    idle_server = None if has_live_run else server
    overdue_filter = FlowRunFilter.model_validate(
        {
            "state": {"name": {"any_": ["Scheduled", "Late"]}},
            "expected_start_time": {"before_": datetime.now(UTC)},
        }
    )
    with get_client(sync_client=True) as client:
        for flow_run in _list_flow_runs(
            client, _ACTIVE_FLOW_RUN_FILTER, None if idle_server else project_filter
        ):
            _set_final_state(client, flow_run, Crashed(message=_CRASHED_MESSAGE))
        if idle_server:
            _release_concurrency_slots(client, idle_server)
        for flow_run in _list_flow_runs(client, overdue_filter, project_filter):
            if flow_run.auto_scheduled:
                _set_final_state(
                    client, flow_run, Cancelled(name="Missed", message="`evalpond up` was not running.")
                )


@contextmanager
def serve_deployments(
    project: Project, tag: str, log_message: Callable[[str], None]
) -> Iterator[Future[None]]:
    """Run a `DeploymentReconciler` on a thread. Leaving the context cancels the active flow runs.

    Yields:
        The thread's future, once the deployments are served. Inside the context it completes only on failure.
    """
    ready_future: Future[None] = Future()
    stop_event = threading.Event()

    def run_reconciler() -> None:
        # Flow run processes inherit this mask. The runner cancels them, so they must not also get Ctrl-C.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        asyncio.run(DeploymentReconciler(project, tag, log_message).run(ready_future, stop_event))

    with ThreadPoolExecutor(1, "evalpond-runner") as executor:
        runner_future = executor.submit(run_reconciler)
        try:
            wait([ready_future, runner_future], return_when=FIRST_COMPLETED).done.pop().result()
            yield runner_future
        finally:
            stop_event.set()


class DeploymentReconciler:
    """A Prefect runner whose deployments are kept in sync with the project's files."""

    def __init__(self, project: Project, tag: str, log_message: Callable[[str], None]) -> None:
        self._project = project
        self._tag = tag
        self._log_message = log_message
        # A prefetched flow run would collide with its predecessor on the deployment's concurrency limit.
        self._runner = Runner(
            "evalpond", query_seconds=_POLL_INTERVAL_SECONDS, prefetch_seconds=0, pause_on_shutdown=False
        )
        # What was last sent to the server for each deployment, by full name.
        self._applied_definitions: dict[str, object] = {}
        self._logged_errors: list[str] = []

    async def run(self, ready_future: Future[None], stop_event: threading.Event) -> None:
        """Apply the deployments, complete `ready_future`, and serve them until `stop_event` is set.

        Raises:
            BadInput: The server stopped responding.
        """
        applied_signatures = signatures = read_file_signatures(self._project)
        await self._reconcile_deployments()
        runner_task = asyncio.create_task(self._runner.start())
        while not (self._runner.started or runner_task.done()):
            await asyncio.sleep(_STARTUP_POLL_INTERVAL_SECONDS)
        ready_future.set_result(None)
        try:
            while not (stop_event.is_set() or runner_task.done()):
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
                previous_signatures, signatures = signatures, read_file_signatures(self._project)
                # A file that changed since the previous poll may be partially written.
                if signatures == previous_signatures != applied_signatures and await self._reload_project():
                    applied_signatures = signatures
        finally:
            if self._runner.started:
                await self._runner.astop()
        try:
            await runner_task
        except Exception as error:
            raise BadInput(
                f"Prefect's server stopped responding: {describe_exception(error)}. Restart `evalpond up`."
            ) from None

    async def _reload_project(self) -> bool:
        """Reload the project and reconcile its deployments. Return False if this must be retried."""
        try:
            self._project = Project.find(load_dotenv=False)
        except BadInput as error:
            self._log_message(str(error))
            return True
        try:
            return await self._reconcile_deployments()
        except httpx.HTTPError, PrefectException:
            return False

    async def _reconcile_deployments(self) -> bool:
        """Make the server's deployments match the project. Return False if a deletion is still pending."""
        snapshot = await asyncio.to_thread(ProjectSnapshot.from_project, self._project)
        self._log_new_errors(snapshot)
        async with get_client() as client:
            existing_deployments = await _read_deployments(client)
            for spec in build_deployments(snapshot, existing_deployments, self._tag):
                await self._apply_deployment(spec, existing_deployments.pop(spec.deployment.full_name, None))
            deletion_results = [
                await self._delete_deployment(client, full_name, deployment)
                for full_name, deployment in existing_deployments.items()
                if is_managed_deployment(deployment, self._tag)
            ]
        return all(deletion_results)

    def _log_new_errors(self, snapshot: ProjectSnapshot) -> None:
        messages = [str(error) for error in snapshot.errors_by_file.values()]
        for message in messages:
            if message not in self._logged_errors:
                self._log_message(message)
        self._logged_errors = messages

    async def _apply_deployment(
        self, spec: DeploymentSpec, existing_deployment: DeploymentResponse | None
    ) -> None:
        """Create or update the deployment, unless it is unchanged or belongs to another project."""
        deployment, full_name = spec.deployment, spec.deployment.full_name
        if existing_deployment and not is_managed_deployment(existing_deployment, self._tag):
            self._log_message(f"{full_name} was deployed from elsewhere, and is left unchanged.")
            return
        definition = deployment.model_dump(), spec.parameter_schema
        if existing_deployment and self._applied_definitions.get(full_name) == definition:
            return
        set_parameter_schema(deployment, spec.parameter_schema)
        try:
            await self._runner.aadd_deployment(deployment)
        except DeploymentApplyError as error:
            self._log_message(f"Prefect rejected the deployment {full_name}: {error}")
            return
        if deployment.name != MANUAL_DEPLOYMENT_NAME and full_name not in self._applied_definitions:
            is_paused = deployment.paused or not all(
                schedule.active for schedule in deployment.schedules or []
            )
            self._log_message(f"{full_name} is {'paused' if is_paused else 'scheduled'}.")
        self._applied_definitions[full_name] = definition

    async def _delete_deployment(
        self, client: PrefectClient, full_name: str, deployment: DeploymentResponse
    ) -> bool:
        """Delete the deployment's schedules, and then the deployment. Return whether it was deleted.

        A deployment with an active flow run is kept, because Prefect needs it to set the final state.
        """
        self._applied_definitions.pop(full_name, None)
        for schedule in deployment.schedules:
            await client.delete_deployment_schedule(deployment.id, schedule.id)
            self._log_message(f"{full_name} is no longer scheduled.")
        id_filter = DeploymentFilter(id=DeploymentFilterId(any_=[deployment.id]))
        if await client.read_flow_runs(deployment_filter=id_filter, flow_run_filter=_ACTIVE_FLOW_RUN_FILTER):
            return False
        await client.delete_deployment(deployment.id)
        return True


def _list_flow_runs(
    client: SyncPrefectClient, flow_run_filter: FlowRunFilter, deployment_filter: DeploymentFilter | None
) -> list[FlowRun]:
    """Return all flow runs that match the filters, except those of a work pool."""
    flow_runs: list[FlowRun] = []
    while page := client.read_flow_runs(
        flow_run_filter=flow_run_filter, deployment_filter=deployment_filter, offset=len(flow_runs)
    ):
        flow_runs += page
    return [flow_run for flow_run in flow_runs if not flow_run.work_pool_name]


def _set_final_state(client: SyncPrefectClient, flow_run: FlowRun, state: State[Any]) -> None:
    # Prefect cannot finish a flow run whose deployment was deleted. That must not prevent the startup.
    with suppress(PrefectHTTPStatusError):
        client.set_flow_run_state(flow_run.id, state, force=True)


def _release_concurrency_slots(client: SyncPrefectClient, server: ManagedPrefectServer) -> None:
    delete_concurrency_leases(server.home_directory)
    for limit in client.read_global_concurrency_limits(limit=200):
        if limit.active_slots:
            client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))


async def _read_deployments(client: PrefectClient) -> dict[str, DeploymentResponse]:
    """Return all of the server's deployments by full name, such as `run-suite/manual`."""
    deployments: list[DeploymentResponse] = []
    while page := await client.read_deployments(offset=len(deployments)):
        deployments += page
    flow_ids = {deployment.flow_id for deployment in deployments}
    flow_names = {flow_id: (await client.read_flow(flow_id)).name for flow_id in flow_ids}
    return {f"{flow_names[deployment.flow_id]}/{deployment.name}": deployment for deployment in deployments}
