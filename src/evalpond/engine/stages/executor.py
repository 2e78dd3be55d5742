"""The interface through which the pipeline executes its five stages, and the in-process implementation."""

from collections.abc import Callable
from typing import Protocol

from evalpond.core.summary import RunSummary
from evalpond.engine.execution.context import RunContext, Shard
from evalpond.engine.stages.call import call_shard
from evalpond.engine.stages.evaluate import evaluate_shard
from evalpond.engine.stages.load import load_dataset
from evalpond.engine.stages.materialize import materialize_experiment
from evalpond.engine.stages.report import report_run

type StageExecutorFactory = Callable[[RunContext], StageExecutor]


class StageExecutor(Protocol):
    """The stages of one run. A stage can be repeated: the journals make it skip completed work."""

    async def load_dataset(self) -> None:
        """Store the dataset, and journal the outputs that need no call."""

    async def call_shard(self, shard: Shard) -> None:
        """Call the target for each result of `shard` that has no output."""

    async def evaluate_shard(self, shard: Shard) -> None:
        """Score the outputs of `shard`, and seal its rows."""

    async def materialize_experiment(self, target_name: str) -> None:
        """Publish the results and metrics of one target's experiment."""

    async def report_run(self) -> RunSummary:
        """Apply the gate, store the run, and write its report."""


class InProcessStageExecutor:
    """A `StageExecutor` that executes each stage directly on the run's event loop."""

    def __init__(self, run: RunContext) -> None:
        self._run = run

    async def load_dataset(self) -> None:
        await load_dataset(self._run)

    async def call_shard(self, shard: Shard) -> None:
        await call_shard(self._run, shard)

    async def evaluate_shard(self, shard: Shard) -> None:
        await evaluate_shard(self._run, shard)

    async def materialize_experiment(self, target_name: str) -> None:
        await materialize_experiment(self._run, target_name)

    async def report_run(self) -> RunSummary:
        return await report_run(self._run)
