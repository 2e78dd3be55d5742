"""Two concurrent flow runs on the same endpoints: one in this process, and one in a subprocess."""

import asyncio
import contextvars
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from evalpond.core.summary import ExitCode
from support.cli import (
    invoke_cli,
    make_echo_examples,
    make_model_config,
    start_cli_subprocess,
    wait_for_exit,
    wait_until,
    write_suite,
)
from support.endpoint import FakeEndpoint

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("prefect")]

API_KEY = "made-up-key-0123456789"
CONCURRENCY = 3


def list_active_limits(server):
    return [limit for limit in server.post("v2/concurrency_limits/filter", {}) if limit["active_slots"]]


async def respond_as_target_or_judge(request):
    await asyncio.sleep(0.05)
    return '{"reason": "fine", "score": 1}' if "Right?" in request.prompt else request.prompt


@pytest.fixture(scope="module")
def competing_runs(open_prefect_project, prefect_server):
    """A short run during a long one. Each run's target is the other's judge, which could deadlock them."""
    with (
        open_prefect_project() as patch,
        FakeEndpoint(respond_as_target_or_judge) as first_endpoint,
        FakeEndpoint(respond_as_target_or_judge) as second_endpoint,
    ):
        patch.setenv("MY_KEY", API_KEY)
        targets = {
            name: make_model_config(endpoint, concurrency=CONCURRENCY, api_key_env="MY_KEY")
            for name, endpoint in {"first": first_endpoint, "second": second_endpoint}.items()
        }
        Path("evalpond.yaml").write_text(json.dumps({"targets": targets, "prefect": True}))
        for name, example_count, judge in (("long", 4000, "second"), ("short", 20, "first")):
            evaluators = [{"type": "judge", "criteria": "Right?", "model": judge}]
            examples = make_echo_examples(example_count)
            Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, examples)))
            write_suite(f"{name}.yaml", dataset=f"{name}.jsonl", evaluators=evaluators)
        long_process = start_cli_subprocess("run", "long", "-t", "first", "--json")
        try:
            wait_until(lambda: second_endpoint.requests or long_process.poll() is not None)
            limits_during_run = list_active_limits(prefect_server)
            short_result = invoke_cli("run", "short", "-t", "second", "--json")
            request_count = len(first_endpoint.requests)
            wait_until(
                lambda: len(first_endpoint.requests) > request_count + 10 or long_process.poll() is not None
            )
        finally:
            long_process.send_signal(signal.SIGINT)
            long_result = wait_for_exit(long_process)
    return SimpleNamespace(
        short_result=short_result,
        long_result=long_result,
        peaks_in_flight=[first_endpoint.peak_in_flight, second_endpoint.peak_in_flight],
        limits_during_run=limits_during_run,
        limits_after_runs=list_active_limits(prefect_server),
    )


def test_short_run_during_long_run_completes(competing_runs):
    result = competing_runs.short_result
    assert result.exit_code == ExitCode.OK, result.stderr
    assert result.json["experiments"][0]["passed"] == 20


def test_long_run_after_short_run_continues_until_interrupted(competing_runs):
    result = competing_runs.long_result
    assert result.exit_code == ExitCode.INTERRUPTED, result.stderr


def test_competing_runs_together_stay_within_concurrency(competing_runs):
    assert competing_runs.peaks_in_flight == [CONCURRENCY] * 2


def test_run_leases_all_slots_of_each_endpoint(competing_runs):
    limits = [limit for limit in competing_runs.limits_during_run if limit["limit"] == CONCURRENCY]
    assert [limit["active_slots"] for limit in limits] == [CONCURRENCY] * 2


def test_limits_do_not_contain_api_key(competing_runs):
    assert API_KEY not in json.dumps(competing_runs.limits_during_run)


def test_competing_runs_on_exit_release_all_slots(competing_runs):
    assert competing_runs.limits_after_runs == []


@pytest.fixture(scope="module")
def interrupted_waiter(open_prefect_project, prefect_server):
    """A run that is interrupted while it waits for another, which is blocked in the second of four calls."""
    from evalpond.flows import run_suite

    unblock_event = threading.Event()

    async def block_second_request(request):
        if len(endpoint.requests) == 2:
            await asyncio.to_thread(unblock_event.wait)
        return "ok"

    def read_progress_percents():
        query = {"artifacts": {"key": {"any_": ["blocked--a--progress"]}}}
        return {artifact["data"] for artifact in prefect_server.post("artifacts/filter", query)} - {0}

    with (
        open_prefect_project(),
        FakeEndpoint(block_second_request) as endpoint,
        ThreadPoolExecutor(1) as executor,
    ):
        targets = {"a": make_model_config(endpoint, concurrency=1)}
        write_suite("blocked.yaml", examples=make_echo_examples(4), targets=targets)
        blocked_run = executor.submit(contextvars.copy_context().run, run_suite, "blocked")
        try:
            wait_until(lambda: len(endpoint.requests) == 2 or blocked_run.done())
            waiting_process = start_cli_subprocess("run", "blocked", "--prefect", "--json")
            try:
                wait_until(lambda: len(list_active_limits(prefect_server)) == 2)
            finally:
                waiting_process.send_signal(signal.SIGINT)
                result = wait_for_exit(waiting_process)
            limits_after_interrupt = list_active_limits(prefect_server)
            progress_percents = wait_until(read_progress_percents)
            request_count = len(endpoint.requests)
        finally:
            unblock_event.set()
        blocked_run.result()
    return SimpleNamespace(
        result=result,
        request_count=request_count,
        progress_percents=progress_percents,
        limits_after_interrupt=limits_after_interrupt,
        limits_after_runs=list_active_limits(prefect_server),
    )


def test_waiting_run_on_interrupt_exits_without_calls(interrupted_waiter):
    result = interrupted_waiter.result
    assert result.exit_code == ExitCode.INTERRUPTED, result.stderr
    assert result.json["experiments"][0]["pending"] == 4
    assert interrupted_waiter.request_count == 2


def test_waiting_run_on_interrupt_releases_only_its_lease(interrupted_waiter):
    assert len(interrupted_waiter.limits_after_interrupt) == 1
    assert interrupted_waiter.limits_after_runs == []


def test_blocked_run_publishes_partial_progress(interrupted_waiter):
    assert interrupted_waiter.progress_percents == {25}
