"""Which slow HTTP attempts are cancelled as stalled."""

from collections import Counter

import pytest

from evalpond.transport import limiter
from evalpond.transport.limits import circuit_breaker
from support.endpoint import FakeEndpoint, FakeResponse, encode_sse_event, make_chat_completion

SLOW_RESPONSE = FakeResponse(body=make_chat_completion("late"), delay_seconds=0.4)


@pytest.fixture(autouse=True)
def short_stall_check_interval(monkeypatch):
    monkeypatch.setattr(limiter, "STALL_CHECK_INTERVAL_SECONDS", 0.01)


def count_requests_by_model(endpoint):
    return Counter(request.body["model"] for request in endpoint.requests)


@pytest.mark.slow
def test_slow_attempt_is_retried_unless_options_allow_long_latency(make_target, call_targets, monkeypatch):
    monkeypatch.setattr(circuit_breaker.CircuitBreaker, "stall_timeout_seconds", 0.2)
    # The cases are models on one server, so that they wait concurrently.
    options_by_model = {"default": {}, "timeout": {"timeout": 60}, "effort": {"reasoning_effort": "low"}}

    def handle_request(request):
        is_first_attempt = count_requests_by_model(endpoint)[request.body["model"]] == 1
        return SLOW_RESPONSE if is_first_attempt else "late"

    with FakeEndpoint(handle_request) as endpoint:
        targets = [
            make_target({"model": f"openai:{name}", "base_url": endpoint.url, "concurrency": 1, **options})
            for name, options in options_by_model.items()
        ]
        outputs = call_targets(targets, ["hi"])
    assert [output.text for output in outputs] == ["late"] * 3
    assert count_requests_by_model(endpoint) == {"default": 2, "timeout": 1, "effort": 1}


@pytest.mark.slow
def test_slow_attempt_after_reasoning_output_is_not_retried(make_target, call_targets, monkeypatch):
    monkeypatch.setattr(circuit_breaker, "MIN_STALL_TIMEOUT_SECONDS", 0.1)
    bodies_by_model = {
        "tags": make_chat_completion("<think>hm</think>quick"),
        "usage": make_chat_completion("quick", usage={"completion_tokens_details": {"reasoning_tokens": 3}}),
    }

    def handle_request(request):
        return SLOW_RESPONSE if request.prompt == "6" else bodies_by_model[request.body["model"]]

    with FakeEndpoint(handle_request) as endpoint:
        targets = [
            make_target({"model": f"openai:{name}", "base_url": endpoint.url, "concurrency": 1})
            for name in bodies_by_model
        ]
        outputs = call_targets(targets, "123456")
    assert [output.text for output in outputs] == (["quick"] * 5 + ["late"]) * 2
    assert count_requests_by_model(endpoint) == {"tags": 6, "usage": 6}


@pytest.mark.slow
def test_slow_stream_with_steady_chunks_is_not_retried(make_model_target, call_target, monkeypatch):
    monkeypatch.setattr(circuit_breaker.CircuitBreaker, "stall_timeout_seconds", 0.3)
    chunk_count, chunk_interval_seconds = 25, 0.02
    content_event = encode_sse_event({"choices": [{"delta": {"content": "a"}}]})
    chunks = [
        *[content_event, chunk_interval_seconds] * chunk_count,
        encode_sse_event({"choices": [{"delta": {}, "finish_reason": "stop"}]}),
        encode_sse_event("[DONE]"),
    ]
    with FakeEndpoint(lambda request: FakeResponse(stream_chunks=chunks)) as endpoint:
        assert call_target(make_model_target(endpoint, stream=True)).text == "a" * chunk_count
    assert len(endpoint.requests) == 1
