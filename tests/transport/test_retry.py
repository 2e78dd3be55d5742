"""Which HTTP errors are retried, which fail their example, and which abort the endpoint."""

import socket
import time

import pytest

from evalpond.core.errors import CallAbortedError, ErrorKind
from evalpond.transport import http
from evalpond.transport.limiter import EndpointLimiter
from support.endpoint import FakeEndpoint, FakeResponse, make_chat_completion


def make_error_response(status, headers=None, **details):
    return FakeResponse(status, {"error": {"message": "it went wrong", **details}}, headers or {})


TRANSIENT_FAILURES = [
    (make_error_response(500), ErrorKind.SERVER),
    (make_error_response(429), ErrorKind.RATE_LIMIT),
    (make_error_response(200, code=502), ErrorKind.SERVER),
    (make_error_response(200, code=429), ErrorKind.RATE_LIMIT),
    (FakeResponse(502, "<html>Bad gateway</html>"), ErrorKind.SERVER),
    (FakeResponse(200, "<html>Sign in</html>"), ErrorKind.MALFORMED_RESPONSE),
    (FakeResponse(200, "[" * 100_000), ErrorKind.MALFORMED_RESPONSE),
    (FakeResponse(200, {"choices": []}), ErrorKind.MALFORMED_RESPONSE),
    (FakeResponse(200, make_chat_completion({"odd": 1})), ErrorKind.MALFORMED_RESPONSE),
    (FakeResponse(200, make_chat_completion("half", "error")), ErrorKind.SERVER),
    (FakeResponse(200, b"not gzip", {"Content-Encoding": "gzip"}), ErrorKind.CONNECTION),
    (FakeResponse(should_disconnect=True), ErrorKind.CONNECTION),
    (FakeResponse(body=make_chat_completion("a"), should_truncate_body=True), ErrorKind.CONNECTION),
    (FakeResponse(delay_seconds=30), ErrorKind.TIMEOUT),
]


@pytest.fixture
def backoff_durations(monkeypatch):
    """The seconds of each backoff, which is recorded and skipped."""
    durations = []

    async def record_backoff(self, seconds):
        durations.append(seconds)

    monkeypatch.setattr(EndpointLimiter, "wait_for_backoff", record_backoff)
    return durations


@pytest.mark.parametrize(("failure", "error_kind"), TRANSIENT_FAILURES)
def test_transient_failure_on_every_attempt_exhausts_retries(
    make_model_target, call_target, failure, error_kind
):
    timeout_seconds = 0.1 if error_kind is ErrorKind.TIMEOUT else 20
    with FakeEndpoint(lambda request: failure) as endpoint:
        error = call_target(make_model_target(endpoint, retries=1, timeout=timeout_seconds))
    assert error.kind is error_kind
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize("failure", [failure for failure, _ in TRANSIENT_FAILURES])
def test_transient_failure_on_first_attempt_is_retried(make_model_target, call_target, failure):
    responses = iter([failure])
    with FakeEndpoint(lambda request: next(responses, "success")) as endpoint:
        assert call_target(make_model_target(endpoint, timeout=0.3)).text == "success"


@pytest.mark.parametrize(
    ("failure", "error_kind", "expected_hint"),
    [
        (make_error_response(429, type="insufficient_quota", code="unheard_of"), "quota", "Add credit"),
        (make_error_response(200, code=402), "quota", "Add credit"),
        (make_error_response(401), "auth", "api_key_env"),
        (make_error_response(400, code="model_not_found"), "unknown_model", "model's name"),
        (make_error_response(400, type="invalid_model"), "unknown_model", "model's name"),
        (FakeResponse(400, {"error": "Incorrect API key provided: xa***."}), "auth", "api_key_env"),
        (
            make_error_response(400, message="User location is not supported for the API use."),
            "auth",
            "location",
        ),
        (
            make_error_response(400, code="unsupported_value", param="temperature"),
            "bad_request",
            "target's options",
        ),
        (FakeResponse(404, "Not Found"), "unknown_model", "/v1"),
        (make_error_response(429, {"Retry-After": "3600"}), "rate_limit", "3,600 s"),
        (FakeResponse(307, headers={"Location": "/elsewhere"}), "bad_reply", "/elsewhere"),
    ],
)
def test_endpoint_error_aborts_only_that_endpoint(
    make_model_target, call_targets, failure, error_kind, expected_hint
):
    with FakeEndpoint(lambda request: failure) as failing_endpoint, FakeEndpoint() as healthy_endpoint:
        targets = [make_model_target(failing_endpoint, concurrency=1), make_model_target(healthy_endpoint)]
        first_error, *results = call_targets(targets, "abc")
    assert first_error.kind == error_kind
    assert len(failing_endpoint.requests) == 1
    for error in results[:2]:
        assert isinstance(error, CallAbortedError)
        assert expected_hint in str(error)
    assert [output.text for output in results[2:]] == ["a", "b", "c"]


def test_unreachable_endpoint_is_aborted(make_target, call_targets):
    # The port is bound and not listening, so every connection is refused.
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_socket.getsockname()[1]}/v1"
        errors = call_targets(make_target({"model": "openai:m", "base_url": url, "concurrency": 1}), "ab")
    call_error, abort_error = sorted(errors, key=lambda error: isinstance(error, CallAbortedError))
    assert call_error.kind is ErrorKind.CONNECTION
    assert isinstance(abort_error, CallAbortedError)
    assert "server is running" in str(abort_error)


@pytest.mark.parametrize(
    "failure",
    [
        make_error_response(400),
        make_error_response(413),
        make_error_response(
            429, message="Request too large for m in organization o on tokens per min (TPM): Limit 9"
        ),
        make_error_response(400, code="unsupported_value", param="messages[0].role"),
        make_error_response(500, type="exceed_context_size_error"),
    ],
)
def test_bad_request_fails_only_its_example(make_model_target, call_targets, failure):
    with FakeEndpoint(lambda request: failure if request.prompt == "bad" else "success") as endpoint:
        *errors, output = call_targets(make_model_target(endpoint, concurrency=1), ["bad"] * 40 + ["good"])
    assert {error.kind for error in errors} == {ErrorKind.BAD_REQUEST}
    assert output.text == "success"
    assert len(endpoint.requests) == 41


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("filter_response", "expected_cost_usd"),
    [
        (make_error_response(400, code="content_filter"), None),
        (make_error_response(400, code="content_blocked"), 0),
        (make_error_response(400, message="Output blocked by content filtering policy"), None),
        (make_error_response(200, code="invalid_prompt"), None),
        (make_error_response(403, code="content_policy_violation"), None),
        (make_error_response(403, metadata={"flagged_input": 1}), 0),
    ],
)
def test_content_filter_error_becomes_refused_output(
    make_model_target, call_targets, filter_response, expected_cost_usd, stream
):
    with FakeEndpoint(lambda request: filter_response if request.prompt == "bad" else "success") as endpoint:
        target = make_model_target(endpoint, concurrency=1, stream=stream, price={"input": 1, "output": 1})
        *filtered_outputs, last_output = call_targets(target, ["bad"] * 10 + ["good"])
    for output in filtered_outputs:
        assert output.status == "refused"
        assert output.text == ""
        assert output.cost_usd == expected_cost_usd
        assert f"HTTP {filter_response.status}" in output.metadata["blocked"]
    assert last_output.text == "success"
    assert len(endpoint.requests) == 11


def test_oversized_response_is_not_retried(make_model_target, call_target, monkeypatch):
    monkeypatch.setattr(http, "MAX_RESPONSE_BYTES", 1000)
    with FakeEndpoint(lambda request: "x" * 2000) as endpoint:
        assert call_target(make_model_target(endpoint)).kind is ErrorKind.MALFORMED_RESPONSE
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    ("headers", "min_seconds", "max_seconds"),
    [
        ({"Retry-After": "7"}, 7, 8.4),
        ({"Retry-After": "7", "Retry-After-Ms": "1500"}, 1.5, 1.8),
        *(
            ({"Retry-After": invalid_value}, 0, 0.001)
            for invalid_value in ("nan", "inf", "-1", "soon", "Mon, 01 Jan 2001 00:00:00 GMT")
        ),
    ],
)
def test_backoff_follows_valid_retry_after(
    make_model_target, call_target, backoff_durations, headers, min_seconds, max_seconds
):
    with FakeEndpoint(lambda request: make_error_response(429, headers)) as endpoint:
        call_target(make_model_target(endpoint, retries=1))
    [backoff_seconds] = backoff_durations
    assert min_seconds <= backoff_seconds <= max_seconds


def test_latency_after_retry_covers_only_last_attempt(make_model_target, call_target):
    success = FakeResponse(body=make_chat_completion("a"), delay_seconds=0.02)
    responses = iter([make_error_response(429, {"Retry-After": "0.2"}), success])
    with FakeEndpoint(lambda request: next(responses)) as endpoint:
        start_time = time.perf_counter()
        output = call_target(make_model_target(endpoint))
        elapsed_ms = (time.perf_counter() - start_time) * 1000
    assert 19 <= output.latency_ms <= elapsed_ms - 200
