import asyncio

import pytest

from evalpond import aevaluate
from evalpond.core.summary import ExitCode
from evalpond.engine.execution.context import prepare_run
from evalpond.engine.pipeline import run_pipeline_blocking
from evalpond.engine.planning.options import RunOptions
from evalpond.engine.planning.planner import plan_suite
from evalpond.suites.project import Project
from support.cli import make_echo_examples, make_model_config, query_rows, write_suite
from support.endpoint import FakeEndpoint


def test_stop_signal_set_before_start_prevents_every_call():
    with FakeEndpoint() as endpoint:
        write_suite(examples=make_echo_examples(3), targets={"main": make_model_config(endpoint)})
        prepared_run = prepare_run(plan_suite(Project.find(), "suite", RunOptions()))
        prepared_run.stop_signal.set()
        summary = run_pipeline_blocking(prepared_run)
    assert summary.exit_code == ExitCode.INTERRUPTED
    assert endpoint.requests == []


@pytest.mark.slow
def test_stop_signal_set_after_completion_does_not_raise():
    with FakeEndpoint() as endpoint:
        write_suite(examples=make_echo_examples(1), targets={"main": make_model_config(endpoint)})
        prepared_run = prepare_run(plan_suite(Project.find(), "suite", RunOptions()))
        run_pipeline_blocking(prepared_run)
    prepared_run.stop_signal.set()
    assert prepared_run.stop_signal.is_set


@pytest.mark.slow
def test_aevaluate_on_cancellation_stores_output_in_flight():
    async def evaluate_until_cancelled():
        caller_task = asyncio.current_task()

        async def cancel_caller(example):
            caller_task.get_loop().call_soon_threadsafe(caller_task.cancel)
            await asyncio.sleep(0.2)
            return "output"

        await aevaluate(make_echo_examples(5), cancel_caller, max_concurrency=1, quiet=True)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(evaluate_until_cancelled())
    assert query_rows("SELECT no_verdict, pending FROM experiments") == [{"no_verdict": 1, "pending": 4}]
