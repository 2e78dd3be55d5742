"""The workarounds against the installed Prefect. A failure here means that its internals have changed."""

import asyncio
import sqlite3
from datetime import timedelta
from http import HTTPStatus
from uuid import uuid4

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from evalpond.server import prefect_workarounds
from evalpond.server.prefect_workarounds import (
    RetryOn503Middleware,
    create_server_app,
    delete_concurrency_leases,
    flush_events_and_logs,
    set_parameter_schema,
)
from support.endpoint import FakeEndpoint, FakeResponse


@pytest.fixture(autouse=True)
def no_retry_delay(monkeypatch):
    monkeypatch.setattr(prefect_workarounds, "MAX_RETRY_DELAY_SECONDS", 0)


def post_through_middleware(handler, exception_handlers=None):
    app = Starlette(routes=[Route("/", handler, methods=["POST"])], exception_handlers=exception_handlers)

    async def send_request():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(RetryOn503Middleware(app))) as client:
            return await client.post("http://server/", content=b"body")

    return asyncio.run(send_request())


@pytest.mark.slow
def test_middleware_replays_request_after_sqlite_busy_error():
    from prefect.server.api.server import custom_internal_exception_handler
    from sqlalchemy.exc import OperationalError

    bodies = []

    async def fail_twice(request):
        bodies.append(await request.body())
        if len(bodies) <= 2:
            raise OperationalError("INSERT", {}, sqlite3.OperationalError("database is locked"))
        return Response("created")

    response = post_through_middleware(fail_twice, {Exception: custom_internal_exception_handler})
    assert response.text == "created"
    assert bodies == [b"body"] * 3


def test_middleware_returns_503_after_max_retries():
    requests = []

    async def respond_with_503(request):
        requests.append(request)
        return Response(status_code=HTTPStatus.SERVICE_UNAVAILABLE)

    assert post_through_middleware(respond_with_503).status_code == HTTPStatus.SERVICE_UNAVAILABLE
    assert len(requests) == prefect_workarounds.MAX_RETRIES + 1


@pytest.mark.slow
def test_create_server_app_wraps_prefect_app(tmp_path):
    from prefect import settings

    with settings.temporary_settings(
        {settings.PREFECT_HOME: tmp_path, settings.PREFECT_SERVER_UI_ENABLED: False}
    ):
        middleware = create_server_app()
    assert "/api" in [route.path for route in middleware.app.routes]


@pytest.mark.slow
def test_delete_concurrency_leases_empties_prefect_lease_storage(tmp_path):
    from prefect import settings
    from prefect.server.concurrency.lease_storage.filesystem import ConcurrencyLeaseStorage

    with settings.temporary_settings({settings.PREFECT_HOME: tmp_path}):
        storage = ConcurrencyLeaseStorage()
    lease = asyncio.run(storage.create_lease([uuid4()], timedelta(minutes=1)))
    assert asyncio.run(storage.read_active_lease_ids()) == [lease.id]

    delete_concurrency_leases(tmp_path)
    assert asyncio.run(storage.read_active_lease_ids()) == []


@pytest.fixture
def fake_prefect_api():
    """An endpoint in the role of Prefect's API. Without an API URL, Prefect would start its own server."""
    from prefect import settings

    with FakeEndpoint(lambda request: FakeResponse(body={})) as endpoint:
        client_settings = {
            settings.PREFECT_API_URL: endpoint.url,
            settings.PREFECT_CLIENT_CSRF_SUPPORT_ENABLED: False,
            settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
        }
        with settings.temporary_settings(client_settings):
            yield endpoint


def test_flush_events_and_logs_sends_queued_event(fake_prefect_api):
    from prefect.events import Event
    from prefect.events.clients import AssertingEventsClient
    from prefect.events.worker import EventsWorker

    event = Event(event="evalpond.test", resource={"prefect.resource.id": "test"})
    EventsWorker.instance(AssertingEventsClient).send(event)
    flush_events_and_logs()
    assert [sent_event.id for sent_event in AssertingEventsClient.last.events] == [event.id]


def test_flush_events_and_logs_sends_queued_log_record(fake_prefect_api):
    from prefect.logging.handlers import APILogWorker

    APILogWorker.instance().send({"message": "queued"})
    flush_events_and_logs()
    assert [request.body for request in fake_prefect_api.requests] == [[{"message": "queued"}]]


def test_set_parameter_schema_replaces_attribute_that_prefect_declares():
    from prefect.deployments.runner import RunnerDeployment

    deployment = RunnerDeployment(name="a")
    set_parameter_schema(deployment, {"properties": {"suite": {"enum": ["b"]}}})
    schema = deployment.__pydantic_private__["_parameter_openapi_schema"]
    assert schema.properties == {"suite": {"enum": ["b"]}}
