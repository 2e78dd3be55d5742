"""Simulated model servers, called through the real limiter and retry logic in virtual time."""

import asyncio
import random
import selectors
from collections import Counter, deque
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from evalpond.core.errors import CallAbortedError, CallError, ErrorKind
from evalpond.core.types import Output, Usage
from evalpond.transport.http import AttemptError
from evalpond.transport.limits.quota import RateLimits
from evalpond.transport.retry import DEFAULT_RETRIES, call_with_retries
from evalpond.transport.session import CallSession

MAX_VIRTUAL_SECONDS = 20_000


class _VirtualTimeSelector(selectors.SelectSelector):
    """A selector that advances its clock instead of waiting."""

    def __init__(self):
        super().__init__()
        self.now = 0.0

    def select(self, timeout=None):
        assert timeout is not None and self.now < MAX_VIRTUAL_SECONDS, "the calls do not terminate"
        self.now += timeout + 1e-7
        return []


class VirtualTimeEventLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _VirtualTimeSelector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


def make_token_bucket(rate, burst=None):
    """Return a rate limiter: a function of the time that returns whether a request is accepted."""
    tokens, refill_time = burst or rate, 0

    def try_acquire(now):
        nonlocal tokens, refill_time
        tokens, refill_time = min(burst or rate, tokens + (now - refill_time) * rate), now
        tokens -= (is_accepted := tokens >= 1)
        return is_accepted

    return try_acquire


def make_fixed_window(rate, seconds=1):
    request_counts = Counter()

    def try_acquire(now):
        request_counts[window := (now + 0.3) // seconds] += 1
        return request_counts[window] <= rate * seconds

    return try_acquire


def make_sliding_window(rate, should_count_rejected=False):
    request_times = deque(maxlen=rate)

    def try_acquire(now):
        is_accepted = len(request_times) < rate or request_times[0] <= now - 1
        if is_accepted or should_count_rejected:
            request_times.append(now)
        return is_accepted

    return try_acquire


def make_strict_sliding_window(rate):
    return make_sliding_window(rate, should_count_rejected=True)


class SimulatedServer:
    """A model server that records its requests.

    Args:
        latency: Seconds, or a function of the time and the example that returns them.
        rate_limiter: A function of the time that returns whether a request is accepted.
        max_concurrency: The number of requests that are processed at once. Further requests queue.
        fault_injector: A function of the time and the example that returns an `AttemptError`, "stall" or
            None.
    """

    def __init__(
        self,
        latency=0.5,
        rate_limiter=lambda now: True,
        max_concurrency=None,
        fault_injector=lambda now, example: None,
    ):
        self._get_latency = latency if callable(latency) else lambda now, example: latency
        self._rate_limiter, self._fault_injector = rate_limiter, fault_injector
        self._slots = asyncio.Semaphore(max_concurrency) if max_concurrency else nullcontext()
        self.arrival_times, self.completed_examples = [], []
        self.rate_limited_count = self.in_flight = self.peak_in_flight = 0

    @property
    def rate_limited_fraction(self):
        return self.rate_limited_count / len(self.arrival_times)

    async def handle_request(self, example):
        clock = asyncio.get_running_loop().time
        self.arrival_times.append(arrival_time := clock())
        is_accepted, fault = self._rate_limiter(arrival_time), self._fault_injector(arrival_time, example)
        if not is_accepted or fault:
            self.rate_limited_count += not is_accepted
            await asyncio.sleep(600 if fault == "stall" else 0.005)
            if isinstance(fault, AttemptError):
                raise fault
            raise AttemptError(ErrorKind.RATE_LIMIT, "HTTP 429", retry_after_seconds=1)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        async with self._slots:
            await asyncio.sleep(self._get_latency(clock(), example))
        self.in_flight -= 1
        self.completed_examples.append(example)
        return Output(str(example), usage=Usage(60, 40), latency_ms=(clock() - arrival_time) * 1000)


@dataclass
class SimulationResult:
    elapsed_seconds: float
    outputs: list
    errors: list
    circuit_open_reason: str | None


def simulate_calls(server, calls, retries=DEFAULT_RETRIES, tokens=0, seed=0, model_count=1, **limits):
    """Make `calls` calls to each of `model_count` models on `server`. `limits` are `RateLimits` fields."""
    outputs, errors = [], []

    async def run_worker(limiter, examples, session):
        for example in examples:
            try:
                send_request = partial(server.handle_request, example)
                outputs.append(await call_with_retries(send_request, retries, limiter, session, tokens))
            except CallError as error:
                errors.append(error)
            except CallAbortedError:
                return

    async def run_workers():
        async with CallSession() as session:
            workers = []
            for model_index in range(model_count):
                limiter = session.get_limiter(model_index, RateLimits(**limits))
                session.register_peer_limiter(limiter, "server")
                examples = iter(range(calls))
                workers += [run_worker(limiter, examples, session) for _ in range(limiter.max_pending_calls)]
            await asyncio.gather(*workers)
            return SimulationResult(session.loop.time(), outputs, errors, limiter.abort_reason)

    random.seed(seed)
    with asyncio.Runner(loop_factory=VirtualTimeEventLoop) as runner:
        return runner.run(run_workers())
