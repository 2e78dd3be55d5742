"""Keeps all flow runs on one Prefect server within an endpoint's `concurrency`.

One run at a time leases all the slots of the endpoint's global concurrency limit. After its time slice, it
releases them as soon as its attempts in flight end, and an attempt waits for no other endpoint. So runs
cannot deadlock, whichever endpoints their targets and judges use.
"""

import asyncio
import contextvars
import random
import re
from collections.abc import AsyncIterator, Hashable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import override

from prefect import get_client, get_run_logger
from prefect.client.orchestration import PrefectClient

from evalpond.core.callables import run_in_daemon_thread
from evalpond.core.errors import describe_exception
from evalpond.core.secrets import redact_message
from evalpond.core.serialization import compute_fingerprint, to_text
from evalpond.tasks.leases import acquire_lease, create_lease_client, upsert_limit
from evalpond.transport.limiter import EndpointLimiter
from evalpond.transport.limits.quota import RateLimits
from evalpond.transport.session import LimiterFactory

_URL_HOST_PATTERN = re.compile(r"://(?:[^/@]*@)?([\w.-]+)")
# Prefect's own retry interval grows to 30 s, during which the endpoint would be idle.
_ACQUIRE_RETRY_INTERVAL_SECONDS = 0.3

# The endpoint is partly idle while a lease's last calls drain, so slow calls get longer time slices.
_MIN_TIME_SLICE_SECONDS = 3.0
_MAX_TIME_SLICE_SECONDS = 60.0
_TIME_SLICE_TO_DRAIN_RATIO = 5
_WAITER_POLL_INTERVAL_SECONDS = 1
_DRAIN_POLL_INTERVAL_SECONDS = 0.02
_RELEASE_TIMEOUT_SECONDS = 2


def build_leased_limiter_factory() -> LimiterFactory:
    """Return a factory of limiters that share their endpoints with other flow runs.

    Call it inside the flow run: the limiters use the Prefect settings and logger of the current context.
    """
    flow_context = contextvars.copy_context()

    def create_limiter(endpoint: Hashable, limits: RateLimits) -> EndpointLimiter:
        # A non-adaptive endpoint is a function or a local model, which no other process can call.
        if not limits.is_adaptive:
            return EndpointLimiter(limits)
        return LeasedLimiter(limits, GlobalConcurrencyLimit(endpoint), flow_context)

    return create_limiter


class LeasedLimiter(EndpointLimiter):
    """A limiter that, if it has a fixed concurrency, admits attempts only while it leases `global_limit`."""

    def __init__(
        self, limits: RateLimits, global_limit: GlobalConcurrencyLimit, flow_context: contextvars.Context
    ) -> None:
        super().__init__(limits)
        self._global_limit = global_limit
        self._flow_context = flow_context
        self._lease_task: asyncio.Task[None] | None = None
        self._is_admitting = False
        self._time_slice_seconds = _MIN_TIME_SLICE_SECONDS

    @override
    def request_admission(self) -> bool:
        if self._is_admitting or not self.policy.fixed_concurrency:
            return True
        if self.has_queued_attempts and (self._lease_task is None or self._lease_task.done()):
            self._lease_task = asyncio.create_task(self._serve_queue(), context=self._flow_context.copy())
        return False

    @override
    async def close(self) -> None:
        if self._lease_task and self._lease_task.cancel():
            await asyncio.wait([self._lease_task], timeout=_RELEASE_TIMEOUT_SECONDS)

    async def _serve_queue(self) -> None:
        """Acquire and release the lease repeatedly, until no attempt is queued."""
        try:
            while self.has_queued_attempts:
                async with self._global_limit.acquire_slots(self.policy.concurrency_limit):
                    await self._admit_until_preempted()
                    await self._drain_attempts()
        except Exception as error:
            self.abort(
                f"Prefect did not grant the concurrency limit {self._global_limit.name}: "
                f"{describe_exception(error.__cause__ or error)}. Check its server."
            )

    async def _admit_until_preempted(self) -> None:
        """Admit attempts until another run is waiting, and this one is idle or past its time slice."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._time_slice_seconds
        self._is_admitting = True
        self.resume_admission()
        while True:
            await asyncio.sleep(_WAITER_POLL_INTERVAL_SECONDS)
            is_idle = not (self.has_queued_attempts or self.policy.in_flight_count)
            if (is_idle or loop.time() >= deadline) and await self._global_limit.has_waiters():
                break
        self._is_admitting = False

    async def _drain_attempts(self) -> None:
        """Wait for the attempts in flight, and scale the next time slice to how long that took."""
        loop = asyncio.get_running_loop()
        start_time = loop.time()
        while self.policy.in_flight_count:
            await asyncio.sleep(_DRAIN_POLL_INTERVAL_SECONDS)
        scaled_seconds = (loop.time() - start_time) * _TIME_SLICE_TO_DRAIN_RATIO
        self._time_slice_seconds = min(max(scaled_seconds, _MIN_TIME_SLICE_SECONDS), _MAX_TIME_SLICE_SECONDS)


class GlobalConcurrencyLimit:
    """The global concurrency limit of one endpoint on the Prefect server.

    Prefect has no queue of waiters, so a run that releases the slots could reacquire them before any other.
    To prevent that, a run requests them only while it holds a second limit, `NAME-next`, which has one slot.
    """

    def __init__(self, endpoint: Hashable) -> None:
        host_match = _URL_HOST_PATTERN.search(redact_message(to_text(endpoint)))
        host = host_match[1] if host_match else "endpoint"
        # `endpoint` includes the API key, which 32 bits of a hash are too few to reveal.
        self.name = f"evalpond-{host}-{compute_fingerprint(endpoint)[:8]}"
        self._waiter_limit_name = f"{self.name}-next"
        self._has_logged_wait = False

    @asynccontextmanager
    async def acquire_slots(self, slot_count: int) -> AsyncIterator[None]:
        """Set the limit to `slot_count`, wait until all its slots are free, and hold them for the block."""
        async with create_lease_client() as client, AsyncExitStack() as exit_stack:
            async with self._hold_limit(client, self._waiter_limit_name, 1):
                await exit_stack.enter_async_context(self._hold_limit(client, self.name, slot_count))
            yield

    async def has_waiters(self) -> bool:
        """Return whether another run is waiting for the slots."""
        with suppress(Exception):  # While the server is unreachable, no other run can acquire them.
            return await run_in_daemon_thread(_has_active_slots, self._waiter_limit_name)
        return False

    @asynccontextmanager
    async def _hold_limit(self, client: PrefectClient, name: str, slot_count: int) -> AsyncIterator[None]:
        await upsert_limit(client, name, slot_count)
        while True:
            async with acquire_lease(client, name, slot_count) as is_granted:
                if is_granted:
                    yield
                    return
            if not self._has_logged_wait:
                self._has_logged_wait = True
                get_run_logger().info("Waiting for another run to release the concurrency limit %s.", name)
            await asyncio.sleep(_ACQUIRE_RETRY_INTERVAL_SECONDS * random.uniform(0.5, 1.5))


def _has_active_slots(limit_name: str) -> bool:
    with get_client(sync_client=True) as client:
        return client.read_global_concurrency_limit_by_name(limit_name).active_slots > 0
