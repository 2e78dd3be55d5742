"""A real OpenAI-compatible server on a loopback port, whose responses come from a test's handler."""

import asyncio
import inspect
import json
import threading
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

DEFAULT_USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def make_chat_completion(text, finish_reason="stop", usage=DEFAULT_USAGE, model="test-model", **message):
    """Return the body of a chat completion. Extra keywords, such as `refusal`, are added to its message."""
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": finish_reason,
    }
    return {"id": "reply", "object": "chat.completion", "model": model, "choices": [choice], "usage": usage}


@dataclass
class FakeResponse:
    """The response that a `FakeEndpoint` sends.

    Attributes:
        body: Bytes, raw text or a JSON value.
        should_disconnect: Close the connection without a response.
        should_truncate_body: Close the connection after half of the body.
        stream_chunks: A body to stream instead. Bytes are sent, and numbers are pauses in seconds.
    """

    status: int = 200
    body: Any = b""
    headers: dict = field(default_factory=dict)
    delay_seconds: float = 0
    should_disconnect: bool = False
    should_truncate_body: bool = False
    stream_chunks: list = field(default_factory=list)

    def encode_body(self):
        if isinstance(self.body, bytes):
            return self.body
        return (self.body if isinstance(self.body, str) else json.dumps(self.body)).encode()


def encode_sse_event(event, name=None, line_end="\n"):
    """Encode `event`, which is text or a JSON value, as one server-sent event."""
    data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
    return line_end.join([*([f"event: {name}"] if name else []), f"data: {data}", "", ""]).encode()


@dataclass
class RecordedRequest:
    path: str
    headers: Any
    body: Any
    method: str = "POST"

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


class FakeEndpoint:
    """A server that runs on a thread for the duration of a `with` block, and records its requests.

    `handler(request)` returns the output text, a whole body as a dict, or a `FakeResponse`. It runs on the
    server's event loop, so a handler that waits must be async. The default echoes the prompt. The first
    exception that the handler raises is raised again when the block exits.
    """

    def __init__(self, handler=lambda request: request.prompt, ssl_context=None):
        self.handler = handler
        self.requests = []
        self.in_flight = self.peak_in_flight = 0
        self._ssl_context = ssl_context
        self._handler_errors = []
        self._listening_event = threading.Event()
        # Set when the server starts.
        self.url = self._thread = self._loop = self._stop_event = None

    def __enter__(self):
        self._listening_event.clear()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._thread.start()
        assert self._listening_event.wait(10), "the endpoint did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop_event.set)
        self._thread.join()
        if self._handler_errors:
            raise self._handler_errors[0]

    async def _serve(self):
        self._loop, self._stop_event = asyncio.get_running_loop(), asyncio.Event()
        server = web.Server(self._handle_request, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024, ssl_context=self._ssl_context).start()
        scheme = "https" if self._ssl_context else "http"
        self.url = f"{scheme}://127.0.0.1:{runner.addresses[0][1]}/v1"
        self._listening_event.set()
        await self._stop_event.wait()
        await runner.cleanup()

    async def _handle_request(self, raw_request):
        request_body = json.loads(await raw_request.content.read() or "null")
        request = RecordedRequest(raw_request.raw_path, raw_request.headers, request_body, raw_request.method)
        self.requests.append(request)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            response = await self._call_handler(request)
            if response.delay_seconds:
                await asyncio.sleep(response.delay_seconds)
        finally:
            self.in_flight -= 1
        if response.stream_chunks:
            return await _stream_response(raw_request, response)
        body = response.encode_body()
        if response.should_truncate_body:
            head = f"HTTP/1.1 {response.status} Cut\r\nContent-Length: {len(body)}\r\n\r\n"
            raw_request.transport.write(head.encode() + body[: len(body) // 2])
        if response.should_disconnect or response.should_truncate_body:
            raw_request.transport.close()
        headers = {"Content-Type": "application/json", **response.headers}
        return web.Response(status=response.status, body=body, headers=headers)

    async def _call_handler(self, request):
        try:
            response = self.handler(request)
            response = await response if inspect.isawaitable(response) else response
        except Exception as error:
            self._handler_errors.append(error)
            return FakeResponse(400, "the test's handler raised an exception")
        if isinstance(response, FakeResponse):
            return response
        return FakeResponse(body=make_chat_completion(response) if isinstance(response, str) else response)


async def _stream_response(raw_request, response):
    headers = {"Content-Type": "text/event-stream", **response.headers}
    stream = web.StreamResponse(status=response.status, headers=headers)
    await stream.prepare(raw_request)
    for chunk in response.stream_chunks:
        await (stream.write(chunk) if isinstance(chunk, bytes) else asyncio.sleep(chunk))
    return stream
