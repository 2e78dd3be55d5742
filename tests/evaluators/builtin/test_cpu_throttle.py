import asyncio
import sys
import time
from itertools import pairwise

import pytest

from evalpond.core.user_code import FunctionCall
from evalpond.evaluators.builtin import cpu_throttle
from evalpond.evaluators.builtin.cpu_throttle import CpuThrottle
from evalpond.transport.session import CallSession

BUSY_SECONDS = 0.01


def use_cpu():
    end_time = time.thread_time() + BUSY_SECONDS
    while time.thread_time() < end_time:
        pass
    return time.perf_counter()


async def block_loop():
    time.sleep(BUSY_SECONDS)
    return time.perf_counter()


def run_calls(function, call_count):
    """Submit all calls at once inside a session, and return their values."""

    async def gather_calls():
        throttle = CpuThrottle("check")
        with CallSession().track_usage():
            calls = (FunctionCall(function, timeout_seconds=None) for _ in range(call_count))
            return await asyncio.gather(*map(throttle.run_call, calls))

    return asyncio.run(gather_calls())


@pytest.mark.parametrize("function", [use_cpu, block_loop])
def test_busy_function_pauses_while_calls_are_in_flight(function, monkeypatch):
    monkeypatch.setattr(CallSession, "has_calls_in_flight", True)
    monkeypatch.setattr(cpu_throttle, "_START_INTERVAL_MULTIPLIER", 1000)  # The machine may be loaded.
    end_times = run_calls(function, 3)
    assert min(later - earlier for earlier, later in pairwise(end_times)) >= 9 * BUSY_SECONDS


def test_busy_function_without_calls_in_flight_does_not_pause(monkeypatch):
    monkeypatch.setattr(cpu_throttle, "_PAUSE_MULTIPLIER", 1000)
    end_times = run_calls(use_cpu, 2)
    assert end_times[1] - end_times[0] < 2


@pytest.mark.slow
def test_io_bound_coroutines_run_concurrently():
    barrier = asyncio.Barrier(4)

    async def wait_at_barrier():
        return await asyncio.wait_for(barrier.wait(), 20)

    assert sorted(run_calls(wait_at_barrier, 4)) == [0, 1, 2, 3]


def test_throttle_leaves_switch_interval_unchanged():
    assert run_calls(sys.getswitchinterval, 1) == [sys.getswitchinterval()]


@pytest.mark.parametrize(("function", "expected_warning_count"), [(block_loop, 1), (use_cpu, 0)])
def test_only_blocking_coroutine_logs_one_warning(function, expected_warning_count, monkeypatch, caplog):
    monkeypatch.setattr(cpu_throttle, "_MIN_BLOCKING_SECONDS", BUSY_SECONDS)
    run_calls(function, 12)
    assert caplog.text.count("'check' blocks its event loop") == expected_warning_count
