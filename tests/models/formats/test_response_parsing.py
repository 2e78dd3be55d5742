import pytest

from evalpond import Model, evaluate
from evalpond.evaluators import similarity
from support.endpoint import FakeEndpoint, FakeResponse, encode_sse_event


@pytest.mark.parametrize("charset", ["ISO-8859-1", "utf-16"])
def test_event_stream_with_other_declared_charset_is_decoded_as_utf8(charset):
    event = {"choices": [{"delta": {"content": "café 東京"}, "finish_reason": "stop"}]}
    response = FakeResponse(
        body=encode_sse_event(event) + encode_sse_event("[DONE]"),
        headers={"Content-Type": f"text/event-stream; charset={charset}"},
    )
    with FakeEndpoint(lambda request: response) as endpoint:
        output = Model("openai:m", base_url=endpoint.url, stream=True, retries=0).complete("hello")
    assert output.text == "café 東京"


def test_malformed_embeddings_response_error_names_embeddings_format():
    examples = [{"input": "east", "reference": "west"}]
    with FakeEndpoint(lambda request: {"vectors": []}) as endpoint:
        evaluator = similarity(model=Model("openai:e", base_url=endpoint.url, retries=0))
        [result] = evaluate(examples, lambda example: "east", [evaluator], quiet=True).results
    assert "not in the openai-embeddings format" in result.scores["similarity"].error
