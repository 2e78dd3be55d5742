"""Run requests from the REST API and the dashboard: validation, starting the run, and reading its status."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self
from uuid import UUID, uuid4

from pydantic import ConfigDict, model_validator

from evalpond.core.errors import BadInput, format_suggestion
from evalpond.core.files import read_env_file
from evalpond.core.serialization import deserialize_dataclass, encode_json
from evalpond.core.settings import ConfigError
from evalpond.core.summary import RunSummary
from evalpond.engine.execution.context import prepare_run
from evalpond.engine.execution.progress_file import read_progress
from evalpond.engine.pipeline import run_pipeline_blocking
from evalpond.engine.planning.options import RunOptions
from evalpond.engine.planning.plan import build_run_plan
from evalpond.engine.planning.stored_outputs import UPLOADED_TARGET_NAME, store_uploaded_outputs
from evalpond.engine.planning.target_resolver import require_api_key_defined
from evalpond.evaluators.factory import build_evaluators
from evalpond.models.config import SUITE_DEFAULT
from evalpond.suites.catalog import CatalogEntry, SuiteCatalog, SuitePreview, get_suite_preview
from evalpond.suites.project import OMNIROUTE_DEFAULT_MODEL, Project, resolve_model_name
from evalpond.suites.saved_models import CamelCaseModel, ModelName, NameString
from evalpond.warehouse.experiments import find_run
from evalpond.warehouse.warehouse import Warehouse
from evalpond.web.dependencies import AppState, FlowRunState


class TargetSelector(CamelCaseModel):
    """A target in a request.

    The `id` of a `model` is a model or a named target, and that of a `combo` is a target of the suite or of
    evalpond.yaml. The type names are OmniRoute's.
    """

    type: Literal["suite-default", "model", "combo"] = "suite-default"
    id: ModelName | None = None

    @model_validator(mode="after")
    def validate_id(self) -> Self:
        if self.type == "suite-default":
            self.id = None
        elif self.id is None:
            raise ValueError(f"a target of type {self.type} needs an `id`.")
        return self

    def resolve_target_name(self, project: Project, suite: SuitePreview) -> str:
        """Return the name by which `evalpond run -t` would select this target."""
        if self.id is None:
            return next(iter(suite.targets), SUITE_DEFAULT)
        target_names = [*suite.targets, *project.targets]
        if self.type == "combo" and self.id not in target_names:
            hint = format_suggestion(self.id, target_names)
            raise BadInput(f"the suite and evalpond.yaml have no target {self.id!r}. {hint}")
        return resolve_model_name(project, self.id, target_names)


class RunRequest(CamelCaseModel):
    """A request to run a suite. If `outputs` is not empty, it is scored and no target is called."""

    # FastAPI warns about a request body whose schema is deferred.
    model_config = ConfigDict(defer_build=False)

    suite_id: NameString
    target: TargetSelector | None = None
    compare_target: TargetSelector | None = None
    api_key_id: NameString | None = None
    outputs: dict[str, str] | None = None


@dataclass(kw_only=True)
class StartedRun:
    """The stored record of a run request, so that responses name the suite and targets as the request did.

    `targets` is keyed by target name, and `total` is the expected number of results. The field names are the
    keys of `requests/RUN_ID.json`.
    """

    run_id: str
    suite_id: str
    suite_name: str
    targets: dict[str, TargetSelector]
    api_key_id: str | None
    total: int
    is_flow_run: bool


@dataclass(kw_only=True)
class RunStatus:
    """The progress of a started run.

    A `finished` run has a `run_summary`, whatever its verdict. A `refused` run (bad input) and a `failed` run
    have a `message`.
    """

    started_run: StartedRun
    state: Literal["queued", "running", "finished", "refused", "failed"]
    completed_count: int
    total_count: int
    error_count: int
    flow_run_url: str | None
    message: str | None = None
    run_summary: RunSummary | None = None

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")


def start_run(app_state: AppState, request: RunRequest) -> StartedRun:
    """Validate `request`, start its run and store the request.

    A flow run continues in the background, and bad input that only the flow can detect makes it `refused`.
    Uploaded outputs that need no flow run are scored before this function returns.

    Raises:
        SuiteNotFoundError: No suite matches `request.suite_id`.
        BadInput: The suite, a target or the API key is invalid.
    """
    project, warehouse = app_state.load_project(), app_state.warehouse
    entry = SuiteCatalog(project).find_entry(request.suite_id)
    suite = get_suite_preview(entry)
    if suite.error_message:
        raise ConfigError(suite.error_message, ("suiteId",))
    parameters: dict[str, object]
    if request.outputs:
        targets, key_name = {}, None
        parameters = {"outputs": store_uploaded_outputs(warehouse, request.outputs)}
    else:
        targets, key_name = _resolve_targets(project, suite, request), request.api_key_id
        _validate_key_name(project, key_name)
        parameters = {"targets": list(targets), "key": key_name}
        if SUITE_DEFAULT in targets:
            parameters["default_model"] = resolve_default_model(project)
    is_flow_run = not request.outputs or _requires_flow_run(suite)
    if is_flow_run:
        run_id = app_state.flow_run_backend.start_run({"suite": entry.id, **parameters})
    else:
        run_id = str(uuid4())
        _score_in_process(project, entry, RunOptions.parse(parameters), run_id)
    started_run = StartedRun(
        run_id=run_id,
        suite_id=entry.id,
        suite_name=entry.name,
        targets=targets,
        api_key_id=key_name,
        total=suite.example_count * len(targets or [UPLOADED_TARGET_NAME]),
        is_flow_run=is_flow_run,
    )
    with warehouse.write_atomically(_get_request_path(warehouse, run_id)) as temp_path:
        temp_path.write_bytes(encode_json(started_run))
    return started_run


def find_started_run(warehouse: Warehouse, run_id: str) -> StartedRun | None:
    """Return the stored request of `run_id`, or None if no request started that run."""
    try:
        return deserialize_dataclass(StartedRun, _get_request_path(warehouse, str(UUID(run_id))).read_bytes())
    except ValueError, FileNotFoundError:
        return None


def read_run_status(app_state: AppState, started_run: StartedRun) -> RunStatus:
    """Combine the flow run's state with the stored run summary or, until the run ends, its progress file."""
    run_id, backend, warehouse = started_run.run_id, app_state.flow_run_backend, app_state.warehouse
    flow_run_state = backend.get_state(run_id) if started_run.is_flow_run else FlowRunState("ended")
    status = RunStatus(
        started_run=started_run,
        state="failed" if flow_run_state.status == "ended" else flow_run_state.status,
        completed_count=0,
        total_count=started_run.total,
        error_count=0,
        flow_run_url=backend.get_url(run_id) if started_run.is_flow_run else None,
    )
    if warehouse.find_record("runs", run_id):
        run = find_run(warehouse, run_id)
        pending_count = sum(experiment.pending for experiment in run.experiments)
        status.total_count = sum(experiment.total for experiment in run.experiments)
        status.completed_count = status.total_count - pending_count
        status.error_count = sum(experiment.errors for experiment in run.experiments)
        if status.has_ended:
            status.state = "finished"
            status.run_summary = run
            status.message = " ".join(run.problems) or None
    elif status.has_ended:
        status.message = flow_run_state.message or "the flow run ended before it stored anything."
    if not status.has_ended and (progress := read_progress(warehouse, run_id)):
        status.completed_count = progress.done
        status.total_count = progress.total
        status.error_count = progress.errors
    return status


def resolve_default_model(project: Project) -> str:
    """Return the model that `suite-default` calls for a case that names none.

    OmniRoute compatibility: without a `default_model` setting, this is OmniRoute's default model.
    """
    with project.config_source.locate_errors("default_model"):
        return resolve_model_name(project, project.settings.default_model or OMNIROUTE_DEFAULT_MODEL)


def get_api_key_availability(project: Project) -> dict[str, bool]:
    """Return, for each named key, whether its variable is set in the environment or in `.env`."""
    keys = project.settings.keys
    variables = {**read_env_file(project.directory), **os.environ} if keys else {}
    return {name: bool((variables.get(key.env) or "").strip()) for name, key in keys.items()}


def _resolve_targets(project: Project, suite: SuitePreview, request: RunRequest) -> dict[str, TargetSelector]:
    """Return the one or two selectors of `request`, keyed by target name."""
    selector = request.target or TargetSelector()
    with _locate_errors("target"):
        targets = {selector.resolve_target_name(project, suite): selector}
    if compare_selector := request.compare_target:
        with _locate_errors("compareTarget"):
            if (name := compare_selector.resolve_target_name(project, suite)) in targets:
                raise BadInput(f"both targets are {name!r}. Choose two different targets.")
        targets[name] = compare_selector
    return targets


def _validate_key_name(project: Project, name: str | None) -> None:
    if not name:
        return
    with _locate_errors("apiKeyId"):
        require_api_key_defined(project, name)
        if not get_api_key_availability(project)[name]:
            raise BadInput(f"the key {name!r} is not active. Set {project.settings.keys[name].env}.")


@contextmanager
def _locate_errors(field_name: str) -> Iterator[None]:
    """Report a `BadInput` from the block as an error in the request's field `field_name`."""
    try:
        yield
    except BadInput as error:
        raise ConfigError(error.message, (field_name,)) from None


def _requires_flow_run(suite: SuitePreview) -> bool:
    """Return whether scoring `suite` may run user code or call a model, which needs a separate process."""
    config_lists = [suite.evaluators, *(example.evaluators for example in suite.examples)]
    try:
        has_async_evaluator = any(
            evaluator.is_async
            for configs in config_lists
            for evaluator in build_evaluators(configs, suite_directory=None)
        )
    except BadInput:  # An evaluator needs the suite's directory, so it is not plain data.
        return True
    # Examples beyond the preview may have any evaluator.
    return has_async_evaluator or suite.example_count > len(suite.examples)


def _score_in_process(project: Project, entry: CatalogEntry, options: RunOptions, run_id: str) -> None:
    run_pipeline_blocking(
        prepare_run(build_run_plan(project, SuiteCatalog(project).load_entry(entry), options), run_id=run_id)
    )


def _get_request_path(warehouse: Warehouse, run_id: str) -> Path:
    return warehouse.directory / "requests" / f"{run_id}.json"
