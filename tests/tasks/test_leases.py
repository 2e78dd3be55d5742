"""Leases, and the undocumented behaviour of Prefect that they rely on.

If a `test_prefect_*` test fails after an upgrade, review `evalpond.tasks.leases`.
"""

import asyncio
import uuid

import httpx
import pytest
from prefect import get_client, settings

from evalpond.tasks import leases
from evalpond.tasks.leases import acquire_lease, create_lease_client, upsert_limit
from support.endpoint import FakeEndpoint, FakeResponse

GRANT_BODY = {"lease_id": str(uuid.uuid4()), "limits": []}


@pytest.fixture
def backoff_seconds(monkeypatch):
    """The delays of Prefect's client before its retries, which are recorded and skipped."""
    delays = []

    async def record_delay(seconds):
        delays.append(seconds)

    monkeypatch.setattr("prefect.client.base.anyio.sleep", record_delay)
    return delays


def run_with_client(api_url, use_client, create_client=create_lease_client):
    async def open_and_use_client():
        async with create_client() as client:
            return await use_client(client)

    connection = {settings.PREFECT_API_URL: api_url, settings.PREFECT_CLIENT_CSRF_SUPPORT_ENABLED: False}
    with settings.temporary_settings(connection):
        return asyncio.run(open_and_use_client())


def list_operations(server):
    return [
        request.path.rpartition("/")[2] for request in server.requests if "concurrency_limits" in request.path
    ]


def serve_after_503s(error_count, headers=None):
    """Return a server that precedes each grant with `error_count` responses of 503."""

    def respond(request):
        is_busy = len(list_operations(server)) % (error_count + 1)
        return FakeResponse(503, headers=headers or {}) if is_busy else FakeResponse(200, GRANT_BODY)

    server = FakeEndpoint(respond)
    return server


async def try_lease(client, name="limit"):
    async with acquire_lease(client, name, 4) as is_granted:
        return is_granted


def test_prefect_client_on_503_backs_off_exponentially(backoff_seconds):
    with serve_after_503s(4) as server:
        run_with_client(
            server.url, lambda client: client.release_concurrency_slots_with_lease("id"), get_client
        )
    assert len(backoff_seconds) == 4
    assert backoff_seconds[-1] > 10


@pytest.mark.slow
@pytest.mark.xdist_group("prefect")
def test_prefect_server_grants_lease_only_while_slots_are_free(prefect_server):
    async def compete_for_limit(client):
        await upsert_limit(client, "contract", 4)
        async with acquire_lease(client, "contract", 4) as is_granted:
            assert is_granted
            assert not await try_lease(client, "contract")
        assert await try_lease(client, "contract")

    run_with_client(prefect_server.env["PREFECT_API_URL"], compete_for_limit)


def test_acquire_lease_with_busy_server_retries_without_backoff(backoff_seconds, monkeypatch):
    monkeypatch.setattr(leases, "_BUSY_RETRY_INTERVAL_SECONDS", 0)
    with serve_after_503s(9) as server:
        assert run_with_client(server.url, try_lease)
    assert backoff_seconds == []
    assert list_operations(server) == ["increment-with-lease"] * 10 + ["decrement-with-lease"] * 10


def test_acquire_lease_with_retry_after_header_waits_as_requested(backoff_seconds):
    with serve_after_503s(1, {"Retry-After": "7"}) as server:
        assert run_with_client(server.url, try_lease)
    assert min(backoff_seconds) >= 7


def test_acquire_lease_with_unavailable_server_raises_after_timeout(monkeypatch):
    monkeypatch.setattr(leases, "_BUSY_RETRY_TIMEOUT_SECONDS", 0)
    with FakeEndpoint(lambda request: FakeResponse(503)) as server, pytest.raises(httpx.HTTPStatusError):
        run_with_client(server.url, try_lease)


def test_upsert_limit_with_busy_server_retries_without_backoff(backoff_seconds):
    responses = [FakeResponse(503), FakeResponse(404, {}), FakeResponse(201, {"id": str(uuid.uuid4())})]
    with FakeEndpoint(lambda request: responses.pop(0)) as server:
        run_with_client(server.url, lambda client: upsert_limit(client, "limit", 4))
    assert responses == []
    assert backoff_seconds == []


def test_acquire_lease_while_held_renews_lease(monkeypatch):
    async def hold_until_renewed_twice(client):
        async with acquire_lease(client, "limit", 4), asyncio.timeout(10):
            while list_operations(server).count("renew") < 2:
                await asyncio.sleep(0.01)

    monkeypatch.setattr(leases, "_LEASE_RENEWAL_INTERVAL_SECONDS", 0.01)
    with FakeEndpoint(lambda request: FakeResponse(200, GRANT_BODY)) as server:
        run_with_client(server.url, hold_until_renewed_twice)
    assert "decrement-with-lease" in list_operations(server)


@pytest.mark.slow
def test_acquire_lease_cancelled_before_grant_releases_lease():
    async def cancel_pending_request(client):
        acquire_task = asyncio.create_task(acquire_lease(client, "limit", 4).__aenter__())
        while not list_operations(server):
            await asyncio.sleep(0.01)
        acquire_task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await acquire_task

    with FakeEndpoint(lambda request: FakeResponse(200, GRANT_BODY, delay_seconds=0.3)) as server:
        run_with_client(server.url, cancel_pending_request)
    assert list_operations(server) == ["increment-with-lease", "decrement-with-lease"]
