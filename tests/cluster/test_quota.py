"""The division of an endpoint's limits among workers, measured on real limiters with a virtual clock."""

import asyncio
import math

import pytest

from evalpond.cluster.quota import WorkerQuota, create_worker_session
from evalpond.core.errors import BadInput
from evalpond.core.types import Output, Usage
from evalpond.transport.limits.quota import RateLimits
from support.simulation import VirtualTimeEventLoop

WORKER_COUNT = 3
ATTEMPT_SECONDS = 1
TOKENS_PER_ATTEMPT = 100


def count_started_attempts(limits, *, within_seconds, run_concurrency=None):
    """Queue 50 attempts on each worker, and return how many each starts in the first `within_seconds`."""

    async def run_worker(worker_index):
        loop, start_times = asyncio.get_running_loop(), []

        async def send_attempt():
            start_times.append(loop.time())
            await asyncio.sleep(ATTEMPT_SECONDS)
            return Output(usage=Usage(input_tokens=TOKENS_PER_ATTEMPT))

        async with create_worker_session(WorkerQuota(worker_index, WORKER_COUNT), run_concurrency) as session:
            limiter = session.get_limiter("api", limits)
            attempts = (limiter.run_attempt(send_attempt, TOKENS_PER_ATTEMPT, math.inf) for _ in range(50))
            await asyncio.gather(*attempts)
        return sum(start_time < within_seconds for start_time in start_times)

    return [
        asyncio.run(run_worker(worker_index), loop_factory=VirtualTimeEventLoop)
        for worker_index in range(WORKER_COUNT)
    ]


def test_worker_sessions_divide_endpoint_concurrency():
    limits = RateLimits(concurrency=8)
    assert count_started_attempts(limits, within_seconds=ATTEMPT_SECONDS / 2) == [3, 3, 2]


def test_worker_sessions_with_run_concurrency_divide_it_once():
    limits = RateLimits(concurrency=2)
    counts = count_started_attempts(limits, within_seconds=ATTEMPT_SECONDS / 2, run_concurrency=10)
    assert counts == [4, 3, 3]


@pytest.mark.parametrize(
    ("limits", "expected_count"),
    [(RateLimits(concurrency=8, rpm=60), 20), (RateLimits(concurrency=8, tpm=9000), 30)],
    ids=["rpm", "tpm"],
)
def test_worker_sessions_divide_per_minute_limit(limits, expected_count):
    assert count_started_attempts(limits, within_seconds=59) == [expected_count] * WORKER_COUNT


def test_worker_session_with_fewer_slots_than_workers_raises_bad_input():
    session = create_worker_session(WorkerQuota(0, WORKER_COUNT), None)
    with pytest.raises(BadInput, match="cannot be divided among 3 workers"):
        session.get_limiter("api", RateLimits(concurrency=2))
