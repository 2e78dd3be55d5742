"""Names that users' deployments and automations refer to.

A Prefect server takes too long to start, so the task names are read from an internal module.
"""

import pkgutil
from pathlib import Path

import pytest
import yaml

from contracts.snapshot import assert_matches_snapshot
from support.cli import invoke_cli

pytestmark = pytest.mark.slow  # Importing Prefect takes seconds.


def test_flow_entrypoints_and_parameters_match_snapshot():
    invoke_cli("init")
    deployments = yaml.safe_load(Path("prefect.yaml").read_text("utf-8"))["deployments"]
    flows = {}
    for entrypoint in ["evalpond.flows.run_suite", *(deployment["entrypoint"] for deployment in deployments)]:
        flow = pkgutil.resolve_name(":".join(entrypoint.rsplit(".", 1)))
        parameters = {
            name: f"position {schema['position']}, default {schema.get('default', 'absent')}"
            for name, schema in flow.parameters.properties.items()
        }
        flows[entrypoint] = {"name": flow.name, "parameters": parameters}
    assert_matches_snapshot("prefect_flows", flows)


def test_task_names_match_snapshot():
    from prefect import Task

    from evalpond.engine.execution.context import Shard
    from evalpond.tasks import stages

    shard = Shard("bot", "experiment-id", index=0, start=0, end=1, repeats=1)
    tasks = [value for value in vars(stages).values() if isinstance(value, Task)]
    run_names = {task.name: task.task_run_name.format(shard=shard, target_name="bot") for task in tasks}
    assert_matches_snapshot("prefect_tasks", run_names)
