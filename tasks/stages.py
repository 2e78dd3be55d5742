"""The five stages of a run as Prefect tasks.

All calls of a run share one event loop, with its connections, limiters and budget. So each task submits
its stage to that `loop` and waits for the result. No task parameter holds an example or an output.
"""

import asyncio
from asyncio import AbstractEventLoop, run_coroutine_threadsafe
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture

from evalpond.core.callables import run_in_daemon_thread
from evalpond.core.summary import RunSummary
from evalpond.engine.execution.context import Shard
from evalpond.engine.stages.executor import StageExecutor

_TASK_OPTIONS: dict[str, Any] = {
    "cache_policy": NO_CACHE,
    "persist_result": False,
    # A retry repeats the stage, and the journals make it skip the completed work.
    "retries": 2,
    "retry_delay_seconds": [0.5, 2],
}


@task(name="load", task_run_name="load dataset", **_TASK_OPTIONS)
def load_dataset(executor: StageExecutor, loop: AbstractEventLoop) -> None:
    """Store the dataset, and journal the outputs that need no call."""
    run_coroutine_threadsafe(executor.load_dataset(), loop).result()


@task(name="call", task_run_name="call {shard.target_name}, shard {shard.number}", **_TASK_OPTIONS)
def call_shard(executor: StageExecutor, loop: AbstractEventLoop, shard: Shard) -> None:
    """Call the target for the examples of one shard."""
    run_coroutine_threadsafe(executor.call_shard(shard), loop).result()


@task(name="evaluate", task_run_name="evaluate {shard.target_name}, shard {shard.number}", **_TASK_OPTIONS)
def evaluate_shard(executor: StageExecutor, loop: AbstractEventLoop, shard: Shard) -> None:
    """Score the outputs of one shard."""
    run_coroutine_threadsafe(executor.evaluate_shard(shard), loop).result()


@task(name="materialize", task_run_name="materialize {target_name}", **_TASK_OPTIONS)
def materialize_experiment(executor: StageExecutor, loop: AbstractEventLoop, target_name: str) -> None:
    """Publish the results and metrics of one target's experiment."""
    run_coroutine_threadsafe(executor.materialize_experiment(target_name), loop).result()


@task(name="report", task_run_name="report", **_TASK_OPTIONS)
def report_run(executor: StageExecutor, loop: AbstractEventLoop) -> RunSummary:
    """Apply the gate, store the run, and write its report."""
    return run_coroutine_threadsafe(executor.report_run(), loop).result()


class PrefectStageExecutor:
    """A `StageExecutor` that submits each stage of `executor` as a task of the current flow run.

    It must be created on the run's event loop.
    """

    def __init__(self, executor: StageExecutor) -> None:
        self._executor = executor
        self._loop = asyncio.get_running_loop()

    async def load_dataset(self) -> None:
        await _wait_for_result(load_dataset.submit(self._executor, self._loop))

    async def call_shard(self, shard: Shard) -> None:
        await _wait_for_result(call_shard.submit(self._executor, self._loop, shard))

    async def evaluate_shard(self, shard: Shard) -> None:
        await _wait_for_result(evaluate_shard.submit(self._executor, self._loop, shard))

    async def materialize_experiment(self, target_name: str) -> None:
        await _wait_for_result(materialize_experiment.submit(self._executor, self._loop, target_name))

    async def report_run(self) -> RunSummary:
        return await _wait_for_result(report_run.submit(self._executor, self._loop))


async def _wait_for_result[T](future: PrefectFuture[T]) -> T:
    """Wait on another thread, because the task needs this event loop to make progress."""
    return await run_in_daemon_thread(future.result)
