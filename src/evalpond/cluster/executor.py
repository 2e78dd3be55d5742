"""Selects where a flow run's shards are executed: in this process, or on a Dask cluster.

Every flow run imports this module, so it must not import Dask, which is an optional dependency.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from evalpond.cluster.client import connect_to_cluster
from evalpond.core.errors import BadInput
from evalpond.engine.execution.context import PreparedRun
from evalpond.engine.stages.executor import InProcessStageExecutor, StageExecutorFactory
from evalpond.tasks.stages import PrefectStageExecutor


@contextmanager
def open_executor_factory(
    prepared_run: PreparedRun, dask_address: str | None
) -> Iterator[StageExecutorFactory]:
    """Yield the factory of a flow run's stage executor, which uses Dask unless `dask_address` is None.

    Raises:
        BadInput: The cluster is unreachable or cannot execute `prepared_run`.
    """
    if dask_address is None:
        yield lambda run: PrefectStageExecutor(InProcessStageExecutor(run))
        return
    if prepared_run.plan.options.stop_early:
        raise BadInput(
            "--stop-early needs the shards in order, but Dask executes them in parallel. "
            "Omit --stop-early, or run without Dask."
        )
    with connect_to_cluster(dask_address) as cluster:
        # This module needs the `dask` extra, for which `connect_to_cluster` has checked.
        from evalpond.cluster.worker_pool import DaskStageExecutor, validate_workers

        if not (threads_by_worker := cluster.get_threads_by_worker()):
            raise BadInput(
                f"the Dask cluster at {dask_address} has no workers. "
                f"Start some with: dask worker {dask_address}"
            )
        validate_workers(prepared_run, cluster, list(threads_by_worker))
        yield partial(DaskStageExecutor, cluster=cluster, threads_by_worker=threads_by_worker)
