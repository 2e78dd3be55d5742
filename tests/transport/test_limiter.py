"""The limiter's rate, concurrency and circuit breaker, against simulated servers in virtual time."""

import asyncio
import math
import random
from statistics import median

import pytest

from evalpond.core.errors import CallAbortedError, ErrorKind
from evalpond.core.types import Output
from evalpond.transport import retry
from evalpond.transport.http import AttemptError
from evalpond.transport.limiter import EndpointLimiter
from evalpond.transport.limits.quota import RateLimits
from support.simulation import (
    SimulatedServer,
    make_fixed_window,
    make_sliding_window,
    make_strict_sliding_window,
    make_token_bucket,
    simulate_calls,
)

# A run of 20 * rate calls, of which the first second's start at once, with a latency of 0.5 s.
MIN_RATE_LIMITED_SECONDS = 19.5


@pytest.fixture(autouse=True)
def default_backoff(short_backoff_and_no_proxy, monkeypatch):
    monkeypatch.setattr(retry, "INITIAL_BACKOFF_SECONDS", 0.5)


def make_failing_server(should_fail):
    """Return a server that responds with HTTP 500 when `should_fail(now, example_index)` is true."""

    def inject_fault(now, example_index):
        return should_fail(now, example_index) and AttemptError(ErrorKind.SERVER, "HTTP 500")

    return SimulatedServer(fault_injector=inject_fault)


def make_changing_rate_limiter(initial_rate, final_rate):
    initial_bucket, final_bucket = make_token_bucket(initial_rate), make_token_bucket(final_rate)
    return lambda now: (initial_bucket if now < 10 else final_bucket)(now)


def make_random_rate_limiter(rejection_probability):
    return lambda now: random.random() > rejection_probability


def measure_run_seconds(server, call_count, **options):
    """Simulate the calls, assert that each succeeds exactly once, and return the elapsed virtual time."""
    result = simulate_calls(server, call_count, **options)
    assert sorted(server.completed_examples) == list(range(call_count))
    assert len(result.outputs) == call_count
    return result.elapsed_seconds


def compute_median_latency_ms(outputs):
    return median(output.latency_ms for output in outputs)


async def produce_output():
    await asyncio.sleep(0)
    return Output("a")


def run_attempt(limiter):
    return limiter.run_attempt(produce_output, 0, math.inf)


@pytest.mark.parametrize("make_rate_limiter", [make_token_bucket, make_fixed_window, make_sliding_window])
@pytest.mark.parametrize(
    ("rate", "max_slowdown", "max_rate_limited_fraction"),
    [(5, 1.15, 0.17), (50, 1.09, 0.12), pytest.param(500, 1.15, 0.03, marks=pytest.mark.slow)],
)
def test_rate_converges_to_server_limit(make_rate_limiter, rate, max_slowdown, max_rate_limited_fraction):
    server = SimulatedServer(rate_limiter=make_rate_limiter(rate))
    assert measure_run_seconds(server, 20 * rate) < max_slowdown * MIN_RATE_LIMITED_SECONDS
    assert server.rate_limited_fraction < max_rate_limited_fraction


@pytest.mark.parametrize(
    ("rate", "max_slowdown"), [(5, 1.35), (50, 1.09), pytest.param(500, 1.15, marks=pytest.mark.slow)]
)
def test_rate_converges_when_server_counts_rejected_attempts(rate, max_slowdown):
    server = SimulatedServer(rate_limiter=make_strict_sliding_window(rate))
    assert measure_run_seconds(server, 20 * rate) < max_slowdown * MIN_RATE_LIMITED_SECONDS


@pytest.mark.parametrize(
    ("make_rate_limiter", "call_count", "max_seconds"),
    [
        pytest.param(lambda: make_token_bucket(500), 1000, 3, id="short run"),
        pytest.param(lambda: make_token_bucket(50, 5), 1000, 24, id="small burst"),
        pytest.param(lambda: make_fixed_window(10, 60), 1000, 70, id="per-minute window"),
        pytest.param(lambda: make_random_rate_limiter(0.1), 1000, 10, id="10% random 429s"),
        pytest.param(lambda: make_random_rate_limiter(0.3), 1000, 20, id="30% random 429s"),
        pytest.param(lambda: make_random_rate_limiter(0.5), 300, 45, id="50% random 429s"),
        pytest.param(lambda: make_token_bucket(0.5, 3), 60, 135, id="under one per second"),
        pytest.param(lambda: make_changing_rate_limiter(20, 100), 2200, 35, id="limit increases"),
        pytest.param(lambda: make_changing_rate_limiter(100, 20), 1400, 33, id="limit decreases"),
    ],
)
def test_throughput_with_429s_stays_high(make_rate_limiter, call_count, max_seconds):
    assert measure_run_seconds(SimulatedServer(rate_limiter=make_rate_limiter()), call_count) < max_seconds


@pytest.mark.parametrize(
    ("latency", "call_count", "max_seconds"),
    [
        pytest.param(0.2, 10, 0.21, id="ten calls"),
        pytest.param(0.5, 1000, 3, id="constant"),
        pytest.param(lambda now, example_index: 0.5 if example_index < 1500 else 1.5, 3000, 11, id="triples"),
        pytest.param(lambda *_: random.lognormvariate(-0.7, 0.8), 1000, 12, id="log-normal"),
        pytest.param(lambda *_: random.choice([0.1, 0.1, 2]), 1000, 9, id="bimodal"),
    ],
)
def test_throughput_with_load_independent_latency_stays_high(latency, call_count, max_seconds):
    assert measure_run_seconds(SimulatedServer(latency), call_count) < max_seconds


def test_throughput_after_outage_recovers():
    assert measure_run_seconds(make_failing_server(lambda now, _: 3 < now < 13), 3000) < 20


@pytest.mark.slow
def test_throughput_with_variable_latency_stays_high_for_every_seed():
    for seed in range(50):
        server = SimulatedServer(lambda *_: random.lognormvariate(-0.7, 0.6))
        assert simulate_calls(server, 200, seed=seed).elapsed_seconds < 25, f"seed {seed}"


@pytest.mark.parametrize("is_local", [False, True])
@pytest.mark.parametrize("call_count", [30, 300])
@pytest.mark.parametrize("slot_count", [1, 2, 4])
def test_low_capacity_server_keeps_median_latency(slot_count, call_count, is_local):
    server = SimulatedServer(0.3, max_concurrency=slot_count)
    outputs = simulate_calls(server, call_count, is_local=is_local).outputs
    assert compute_median_latency_ms(outputs) < 310
    assert all(output.queued == (output.latency_ms > 450) for output in outputs)


@pytest.mark.parametrize("model_count", [2, 3])
@pytest.mark.parametrize("slot_count", [1, 2, 4])
def test_low_capacity_server_with_several_models_keeps_median_latency(slot_count, model_count):
    server = SimulatedServer(0.3, max_concurrency=slot_count)
    outputs = simulate_calls(server, 30, model_count=model_count).outputs
    assert compute_median_latency_ms(outputs) < 310
    assert all(output.queued == (output.latency_ms > 450) for output in outputs)


def test_single_slot_server_with_reordered_requests_is_detected():
    class ReorderingServer(SimulatedServer):
        async def handle_request(self, example_index):
            await asyncio.sleep(random.random() / 1000)
            return await super().handle_request(example_index)

    outputs = simulate_calls(ReorderingServer(0.3, max_concurrency=1), 30).outputs
    assert compute_median_latency_ms(outputs) < 310


def test_single_slot_server_with_slow_first_response_is_detected():
    server = SimulatedServer(lambda now, example_index: 0.3 if example_index else 8, max_concurrency=1)
    assert compute_median_latency_ms(simulate_calls(server, 30).outputs) < 610


def test_models_on_high_capacity_server_run_concurrently():
    assert simulate_calls(SimulatedServer(), 1000, model_count=3).elapsed_seconds < 3.5


def test_fixed_concurrency_is_held_from_start_despite_queueing():
    server = SimulatedServer(0.1, max_concurrency=8)
    simulate_calls(server, 640, concurrency=64)
    assert server.peak_in_flight == 64
    assert server.arrival_times[63] < 0.01
    assert server.arrival_times[-1] < 7.3


def test_fixed_concurrency_with_429s_adapts_rate():
    server = SimulatedServer(rate_limiter=make_token_bucket(50))
    assert measure_run_seconds(server, 1000, concurrency=64) < 22
    assert server.rate_limited_fraction < 0.15


@pytest.mark.parametrize(
    ("estimated_tokens", "limits"),
    [(0, {"rpm": 100}), (100, {"tpm": 10_000}), (20, {"tpm": 10_000}), (400, {"tpm": 10_000})],
)
def test_per_minute_limit_holds_in_every_window(estimated_tokens, limits):
    # Each call uses 100 tokens, so both limits allow 100 calls per minute.
    server = SimulatedServer()
    assert measure_run_seconds(server, 350, tokens=estimated_tokens, **limits) < 215
    windows = zip(server.arrival_times, server.arrival_times[100:], strict=False)
    assert min(end_time - start_time for start_time, end_time in windows) >= 60


@pytest.mark.parametrize("retries", [0, 10])
@pytest.mark.parametrize(
    ("make_server", "max_seconds", "expected_reason"),
    [
        (lambda: make_failing_server(lambda *_: True), 7, "HTTP 500"),
        (lambda: SimulatedServer(rate_limiter=lambda now: False), 10, "HTTP 429"),
        (lambda: make_failing_server(lambda now, _: now > 0.7), 35, "HTTP 500"),
    ],
)
def test_permanent_outage_aborts_endpoint_with_most_examples_pending(
    make_server, max_seconds, expected_reason, retries
):
    result = simulate_calls(make_server(), 5000, retries)
    assert expected_reason in result.circuit_open_reason
    assert result.elapsed_seconds < max_seconds
    assert len(result.errors) < (20 if retries else 120)


def test_short_outage_with_one_retry_does_not_abort_endpoint():
    connection_error = AttemptError(ErrorKind.CONNECTION, "cannot reach it", hint="Check the URL.")
    server = SimulatedServer(fault_injector=lambda now, _: 2 < now < 6 and connection_error)
    result = simulate_calls(server, 3000, retries=1)
    assert result.circuit_open_reason is None
    assert result.errors
    assert len(result.outputs) + len(result.errors) == 3000


def test_always_failing_examples_do_not_abort_endpoint():
    server = make_failing_server(lambda now, example_index: example_index < 10 or example_index % 100 == 99)
    result = simulate_calls(server, 1000)
    assert result.circuit_open_reason is None
    assert len(result.outputs) == 980
    assert len(result.errors) == 20


def test_calls_with_random_faults_all_succeed_before_timeout():
    error_kinds = (ErrorKind.SERVER, ErrorKind.CONNECTION, ErrorKind.MALFORMED_RESPONSE)
    faults = ["stall", *(AttemptError(error_kind, "") for error_kind in error_kinds)]
    server = SimulatedServer(fault_injector=lambda *_: random.random() < 0.2 and random.choice(faults))
    assert measure_run_seconds(server, 3000) < 300


def test_last_call_after_two_stalls_succeeds():
    stalls = iter(["stall", "stall"])
    server = SimulatedServer(
        fault_injector=lambda _, example_index: example_index == 29 and next(stalls, None)
    )
    assert measure_run_seconds(server, 30) < 100


def test_last_attempt_of_slow_call_gets_full_timeout():
    server = SimulatedServer(lambda now, example_index: 100 if example_index == 50 else 0.5)
    measure_run_seconds(server, 100, retries=1)
    assert len(server.arrival_times) == 101


@pytest.mark.parametrize("is_permit_granted", [False, True])
def test_cancelled_waiter_leaves_permit_available(is_permit_granted):
    async def run_scenario():
        limiter = EndpointLimiter(RateLimits(concurrency=1))
        waiter = asyncio.create_task(run_attempt(limiter))
        if not is_permit_granted:
            asyncio.get_running_loop().call_soon(waiter.cancel)
        await run_attempt(limiter)
        waiter.cancel()
        await asyncio.gather(waiter, return_exceptions=True)
        assert limiter.policy.in_flight_count == 0
        assert await asyncio.wait_for(run_attempt(limiter), timeout=10) == Output("a")

    asyncio.run(run_scenario())


def test_abort_fails_only_queued_attempts():
    async def run_scenario():
        limiter = EndpointLimiter(RateLimits(concurrency=1))
        attempts = asyncio.gather(*(run_attempt(limiter) for _ in range(3)), return_exceptions=True)
        await asyncio.sleep(0)
        limiter.abort("aborted by the test")
        assert [type(result) for result in await attempts] == [Output, CallAbortedError, CallAbortedError]

    asyncio.run(run_scenario())
