"""Code in `evalpond.server` that depends on Prefect's internals.

tests/server/test_prefect_workarounds.py fails when those internals change. Prefect is imported lazily,
because it reads its settings from the environment on import.
"""

import asyncio
import random
import shutil
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

if TYPE_CHECKING:
    from prefect.deployments.runner import RunnerDeployment

MAX_RETRIES = 40
MAX_RETRY_DELAY_SECONDS = 0.1


def delete_concurrency_leases(prefect_home: Path) -> None:
    """Delete all concurrency leases of the server whose PREFECT_HOME is `prefect_home`.

    Prefect's API releases a lease only by its id, and the process that knew the id is dead. A lease that
    remained after its slots were reset would expire later, and free a slot that a live run holds by then.
    """
    shutil.rmtree(prefect_home / "concurrency_leases", ignore_errors=True)


def set_parameter_schema(deployment: RunnerDeployment, schema: dict[str, Any]) -> None:
    """Set the JSON schema from which Prefect's UI builds the form of `deployment`.

    `RunnerDeployment` has no public field for it. Updating the schema in a second request would leave the
    deployment briefly with an empty form.
    """
    from prefect.utilities.callables import ParameterSchema

    deployment._parameter_openapi_schema = ParameterSchema.model_validate(schema)


def flush_events_and_logs() -> None:
    """Block until Prefect's background workers have sent their queued events and logs.

    Task runs reach the server as events. Prefect sends the remainder only at interpreter exit, when a
    temporary server has already stopped, and has no public function that flushes events.
    """
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all()
    APILogWorker.drain_all()


def create_server_app() -> ASGIApp:
    """Return Prefect's server application, wrapped in `RetryOn503Middleware`.

    `prefect server start` accepts no middleware, so this calls the application factory directly.
    """
    from prefect.server.api.server import create_app

    return RetryOn503Middleware(create_app())


@dataclass(frozen=True)
class RetryOn503Middleware:
    """ASGI middleware that retries a request up to MAX_RETRIES times while `app` responds with 503.

    Prefect responds with 503 when a request conflicts with another's write to SQLite. Its Python client
    retries such a request, but its UI does not.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        received_messages: list[Message] = []
        for retry_count in range(MAX_RETRIES + 1):
            request = ReplayableRequest(receive, send, received_messages, can_retry=retry_count < MAX_RETRIES)
            try:
                await self.app(dict(scope), request.receive, request.send)
            except Exception:  # Starlette re-raises an error after it has sent the error response.
                if not request.is_response_discarded:
                    raise
            if not request.is_response_discarded:
                return
            await asyncio.sleep(random.uniform(0, MAX_RETRY_DELAY_SECONDS))


@dataclass
class ReplayableRequest:
    """One attempt at a request. It replays `received_messages`, and discards a 503 if `can_retry`."""

    client_receive: Receive
    client_send: Send
    received_messages: list[Message]
    can_retry: bool
    is_response_discarded: bool = field(default=False, init=False)
    _next_message_index: int = field(default=0, init=False)

    async def receive(self) -> Message:
        if self._next_message_index == len(self.received_messages):
            self.received_messages.append(await self.client_receive())
        self._next_message_index += 1
        return self.received_messages[self._next_message_index - 1]

    async def send(self, message: Message) -> None:
        if self.can_retry and message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE:
            self.is_response_discarded = True
        if not self.is_response_discarded:
            await self.client_send(message)
