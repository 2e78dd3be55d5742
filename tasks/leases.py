"""Leases on Prefect's global concurrency limits.

This is the only module in `tasks` that relies on undocumented behavior of Prefect, and
tests/tasks/test_leases.py fails if any of it changes:

- The lease API grants a `lease_id`, responds with 423 if the slots are occupied, and has a minimum duration.
- A server on SQLite responds with 503 when a request collides with another write, which is frequent.
- `PrefectClient` retries a 503 after 2, 4, 8, 16 and 32 s, but not an error raised by a response hook.

Prefect's `concurrency` context manager takes no client, so it cannot avoid that backoff.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from time import monotonic
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import PrefectClient
from prefect.exceptions import ObjectAlreadyExists

# The minimum that Prefect grants. The slots of a killed run are freed when its lease expires.
_LEASE_SECONDS = 60
_LEASE_RENEWAL_INTERVAL_SECONDS = 20
_BUSY_RETRY_INTERVAL_SECONDS = 0.05
_BUSY_RETRY_TIMEOUT_SECONDS = 60
# A 503 with one of these headers is deliberate, and Prefect's client waits as the server requests.
_BACKOFF_HEADERS = ("Retry-After", "Prefect-Maintenance")

type _LeaseRequest = asyncio.Task[UUID | None]


def create_lease_client() -> PrefectClient:
    """Create the client for this module's functions, which retry a busy server themselves."""
    return get_client(httpx_settings={"event_hooks": {"response": [_raise_if_busy]}})


async def upsert_limit(client: PrefectClient, name: str, slot_count: int) -> None:
    """Create the limit `name` with `slot_count` slots, or resize it if it exists."""
    with suppress(ObjectAlreadyExists):  # Another run created it at the same time.
        await _retry_on_503(client.upsert_global_concurrency_limit_by_name, name, slot_count)


@asynccontextmanager
async def acquire_lease(client: PrefectClient, name: str, slot_count: int) -> AsyncIterator[bool]:
    """Try to lease `slot_count` slots of the limit `name`, and yield whether they were granted.

    The lease is renewed until the block ends. It is also released if it is granted after a cancellation.
    """
    lease_request = asyncio.create_task(_request_lease(client, name, slot_count))
    renewal_task = asyncio.create_task(_renew_lease_periodically(client, lease_request))
    try:
        yield await asyncio.shield(lease_request) is not None
    finally:
        renewal_task.cancel()
        await asyncio.shield(_release_lease(client, lease_request))


async def _request_lease(client: PrefectClient, name: str, slot_count: int) -> UUID | None:
    """Return the id of a new lease, or None if the slots are occupied."""
    try:
        response = await _retry_on_503(
            client.increment_concurrency_slots_with_lease, [name], slot_count, "concurrency", _LEASE_SECONDS
        )
    except httpx.HTTPStatusError as error:
        if error.response.status_code == HTTPStatus.LOCKED:
            return None
        raise
    return UUID(response.json()["lease_id"])


async def _renew_lease_periodically(client: PrefectClient, lease_request: _LeaseRequest) -> None:
    while True:
        await asyncio.sleep(_LEASE_RENEWAL_INTERVAL_SECONDS)
        with suppress(Exception):  # The run continues while the server is unreachable.
            if lease_id := await asyncio.shield(lease_request):
                await _retry_on_503(client.renew_concurrency_lease, lease_id, _LEASE_SECONDS)


async def _release_lease(client: PrefectClient, lease_request: _LeaseRequest) -> None:
    with suppress(Exception):  # A lease that is not released expires.
        if lease_id := await lease_request:
            await _retry_on_503(client.release_concurrency_slots_with_lease, lease_id)


async def _raise_if_busy(response: httpx.Response) -> None:
    """Raise a busy server's 503 before Prefect's client backs off, so that `_retry_on_503` handles it."""
    requests_backoff = any(header in response.headers for header in _BACKOFF_HEADERS)
    if response.status_code == HTTPStatus.SERVICE_UNAVAILABLE and not requests_backoff:
        await response.aread()  # httpx would close a connection with an unread body instead of reusing it.
        response.raise_for_status()


async def _retry_on_503[**P, T](
    send_request: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Call `send_request`, and retry it on HTTP 503 for up to `_BUSY_RETRY_TIMEOUT_SECONDS`."""
    deadline = monotonic() + _BUSY_RETRY_TIMEOUT_SECONDS
    while True:
        try:
            return await send_request(*args, **kwargs)
        except httpx.HTTPStatusError as error:
            if error.response.status_code != HTTPStatus.SERVICE_UNAVAILABLE or monotonic() > deadline:
                raise
        await asyncio.sleep(_BUSY_RETRY_INTERVAL_SECONDS)
