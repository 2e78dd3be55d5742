"""The flow that runs a suite, and the execution of a run's stages as Prefect tasks.

Users' prefect.yaml files name this module. Prefect's UI shows the docstring of `run_suite`.
"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from prefect import flow, get_run_logger
from prefect.runtime import flow_run
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from evalpond.cluster.executor import open_executor_factory
from evalpond.core.errors import BadInput
from evalpond.core.summary import RunSummary
from evalpond.engine.execution.context import PreparedRun, prepare_run
from evalpond.engine.execution.progress_file import publish_progress
from evalpond.engine.pipeline import run_pipeline_blocking
from evalpond.engine.planning.options import RunOptions
from evalpond.engine.planning.plan import RunPlan, build_run_plan
from evalpond.engine.planning.planner import plan_resume
from evalpond.flows.parameters import load_validated_suite
from evalpond.flows.runtime import (
    convert_result_to_state,
    get_current_flow_run,
    is_deployment_run,
    is_run_of_deployment,
    is_scheduled_run,
)
from evalpond.integrations.alerts import AlertSender, create_alert_sender
from evalpond.suites.catalog import SuiteCatalog
from evalpond.suites.project import Project
from evalpond.tasks.artifacts import emit_crash_event, publish_progress_artifact, publish_run
from evalpond.tasks.concurrency_limits import build_leased_limiter_factory
from evalpond.warehouse.run_directory import RunDirectory

SUITE_FLOW_NAME = "run-suite"

# `ShardScheduler` limits the tasks to MAX_SHARDS_IN_FLIGHT per target, and threads start on demand.
# A run can have any number of targets, so a fixed limit here could starve one of them.
TASK_RUNNER: TaskRunner[Any] = ThreadPoolTaskRunner(max_workers=sys.maxsize)


@flow(name=SUITE_FLOW_NAME, flow_run_name="{suite}", task_runner=TASK_RUNNER)
@convert_result_to_state
def run_suite(
    suite: str,
    targets: list[str] | None = None,
    baseline: str | None = None,
    limit: int | None = None,
    repeats: int = 1,
    budget: float | None = None,
    key: str | None = None,
    outputs: str | None = None,
    default_model: str | None = None,
) -> RunSummary:
    """Run a suite on its targets. Returns what `evalpond run --json` prints, and fails where that does.

    Args:
        suite: The suite to run.
        targets: Targets of the suite or the project, or provider:model. The default is the suite's targets.
        baseline: What each target is compared with: first, last, none or a run's id.
        limit: Run only the first N examples.
        repeats: The number of times to run each example.
        budget: The maximum cost in USD, including retries. The default is the suite's budget.
        key: The name of an API key in evalpond.yaml, used for the models of its provider.
        outputs: The id of outputs uploaded to the REST API, which are scored instead of a target's.
        default_model: The model that the target suite-default calls for an example that names no model.
    """
    options = RunOptions.parse(
        {
            "targets": targets or [],
            "baseline": baseline or None,
            "limit": limit,
            "repeats": repeats,
            "key": key or None,
            "outputs": outputs or None,
            "default_model": default_model or None,
            "budget": budget,
        }
    )
    return _run_with_alerts(suite, options)


def start_or_resume_run(plan_new_run: Callable[[Project], RunPlan]) -> RunSummary:
    """Execute the run whose id is the current flow run's id.

    A retried flow run keeps its id, so it resumes the stored run instead of calling `plan_new_run`.
    """
    project = Project.find()
    run_id = str(get_current_flow_run().id)
    has_started = RunDirectory(project.open_warehouse(), run_id).manifest_path.exists()
    plan = plan_resume(project, run_id, RunOptions()) if has_started else plan_new_run(project)
    return execute_and_publish_run(prepare_run(plan, run_id=run_id))


def execute_and_publish_run(prepared_run: PreparedRun) -> RunSummary:
    """Execute the run, on the project's Dask cluster if it has one, and publish its artifacts and events."""
    summary = execute_run(prepared_run, prepared_run.plan.project.settings.dask)
    publish_run(summary)
    return summary


def execute_run(prepared_run: PreparedRun, dask_address: str | None) -> RunSummary:
    """Execute the stages as tasks of the current flow run, using Dask unless `dask_address` is None."""
    with (
        publish_progress_artifact(prepared_run),
        publish_progress(prepared_run),
        open_executor_factory(prepared_run, dask_address) as executor_factory,
    ):
        return run_pipeline_blocking(
            prepared_run,
            flow_run_id=flow_run.id,
            executor_factory=executor_factory,
            limiter_factory=build_leased_limiter_factory(),
        )


def _run_with_alerts(suite_name: str, options: RunOptions) -> RunSummary:
    """Run the suite. Send an alert if the run is scheduled, and emit an event if it raises."""
    alert_sender = _create_schedule_alert_sender(suite_name)
    try:
        with alert_sender.notify_on_crash(suite_name) if alert_sender else nullcontext():
            summary = start_or_resume_run(partial(_plan_suite_run, suite_name=suite_name, options=options))
    except Exception as error:
        emit_crash_event(suite_name, options.targets, error)
        raise
    if alert_sender:
        alert_sender.send_verdict(summary)
    return summary


def _create_schedule_alert_sender(suite_name: str) -> AlertSender | None:
    """Return the project's alert sender, or None if it has none or the run is not scheduled."""
    # `is_scheduled_run` needs the loaded suite, and a suite that fails to load must send an alert too.
    if not (get_current_flow_run().auto_scheduled or is_run_of_deployment(suite_name)):
        return None
    try:
        return create_alert_sender(get_run_logger().warning)
    except BadInput as error:  # Invalid alert settings must not prevent the run.
        get_run_logger().warning("No alert can be sent: %s", error)
        return None


def _plan_suite_run(project: Project, suite_name: str, options: RunOptions) -> RunPlan:
    if is_deployment_run():
        suite = load_validated_suite(project, suite_name, options)
    else:
        suite = SuiteCatalog(project).load_by_path_or_name(suite_name)
    return build_run_plan(project, suite, options.model_copy(update={"scheduled": is_scheduled_run(suite)}))
