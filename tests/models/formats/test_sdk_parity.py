"""Compares each API format with its official SDK: the requests are equal, and so are the parsed outputs.

Each `call_*_sdk` function sends the same request, and returns the output's text and its output token count.
The SDKs are imported in those functions, because importing them would slow down test collection.
"""

import json
import re
from base64 import b64decode

import pytest
from pydantic import BaseModel

from evalpond.core.types import Usage
from evalpond.models.model import Model
from support.endpoint import FakeEndpoint
from support.provider_responses import (
    OUTPUT_TEXT,
    RESPONSES_BY_PROVIDER,
    TOOL_ARGUMENTS,
    make_provider_handler,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("provider_sdks")]

API_KEY = "made-up-key-0123456789"
IMAGE_DATA = "aGVsbG8h"
IMAGE_URL = f"data:image/png;base64,{IMAGE_DATA}"
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOL = {"name": "weather", "description": "Looks it up", "parameters": SCHEMA}
STRICT_SCHEMA = {"name": "answer", "schema": SCHEMA, "strict": True}
TEXT_PART = {"type": "text", "text": "Where?"}
FUNCTION_CALL = {"name": "weather", "arguments": '{"city": "Oslo"}'}
OUTPUT_TOKEN_COUNT = 500
MESSAGES = [
    {"role": "user", "content": ["Where?", {"image": IMAGE_URL}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c1", "name": "weather", "arguments": TOOL_ARGUMENTS}],
    },
    {"role": "tool", "tool_call_id": "c1", "content": "rain"},
]


def make_openai_client(url):
    import openai

    return openai.OpenAI(api_key=API_KEY, base_url=url)


def make_gemini_client(url):
    from google import genai

    return genai.Client(api_key=API_KEY, http_options={"base_url": url.removesuffix("/v1")})


def call_openai_chat_sdk(url, stream):
    completions = make_openai_client(url).chat.completions
    tool_call = {"id": "c1", "type": "function", "function": FUNCTION_CALL}
    options = {
        "model": "m",
        "messages": [
            {"role": "system", "content": "Be brief"},
            {"role": "user", "content": [TEXT_PART, {"type": "image_url", "image_url": {"url": IMAGE_URL}}]},
            {"role": "assistant", "content": None, "tool_calls": [tool_call]},
            MESSAGES[2],
        ],
        "max_tokens": 900,
        "reasoning_effort": "low",
        "tools": [{"type": "function", "function": TOOL}],
        "response_format": {"type": "json_schema", "json_schema": STRICT_SCHEMA},
    }
    if stream:
        chunks = list(completions.create(**options, stream=True, stream_options={"include_usage": True}))
        text = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
        return text, chunks[-1].usage.completion_tokens
    response = completions.create(**options)
    return response.choices[0].message.content, response.usage.completion_tokens


def call_openai_responses_sdk(url, stream):
    image = {"type": "input_image", "image_url": IMAGE_URL, "detail": "auto"}
    response = make_openai_client(url).responses.create(
        model="m",
        instructions="Be brief",
        input=[
            {"role": "user", "content": [{"type": "input_text", "text": "Where?"}, image]},
            {"type": "function_call", "call_id": "c1", **FUNCTION_CALL},
            {"type": "function_call_output", "call_id": "c1", "output": "rain"},
        ],
        max_output_tokens=900,
        reasoning={"effort": "low"},
        tools=[{"type": "function", **TOOL}],
        text={"format": {"type": "json_schema", **STRICT_SCHEMA}},
        store=False,
        **({"stream": True} if stream else {}),
    )
    response = list(response)[-1].response if stream else response
    return response.output_text, response.usage.output_tokens


def call_anthropic_sdk(url, stream):
    import anthropic

    messages = anthropic.Anthropic(api_key=API_KEY, base_url=url.removesuffix("/v1")).messages
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE_DATA}}
    options = {
        "model": "m",
        "system": "Be brief",
        "messages": [
            {"role": "user", "content": [TEXT_PART, image]},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c1", "name": "weather", "input": TOOL_ARGUMENTS}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "rain"}]},
        ],
        "max_tokens": 900,
        "tools": [{"name": "weather", "description": "Looks it up", "input_schema": SCHEMA}],
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
    }
    if stream:
        with messages.stream(**options) as events:
            response = events.get_final_message()
    else:
        response = messages.create(**options)
    assert response.content[2].input == TOOL_ARGUMENTS
    return response.content[1].text, response.usage.output_tokens


def call_gemini_interactions_sdk(url, stream):
    client = make_gemini_client(url)
    response = client.interactions.create(
        model="m",
        system_instruction="Be brief",
        input=[
            {
                "type": "user_input",
                "content": [TEXT_PART, {"type": "image", "mime_type": "image/png", "data": IMAGE_DATA}],
            },
            {"type": "function_call", "id": "c1", "name": "weather", "arguments": TOOL_ARGUMENTS},
            {"type": "function_result", "call_id": "c1", "name": "weather", "result": "rain"},
        ],
        generation_config={"max_output_tokens": 900, "thinking_level": "low"},
        tools=[{"type": "function", **TOOL}],
        response_format={"type": "text", "mime_type": "application/json", "schema": SCHEMA},
        store=False,
        **({"stream": True} if stream else {}),
    )
    if stream:
        events = list(response)
        text = "".join(
            event.delta.text
            for event in events
            if event.event_type == "step.delta" and event.delta.type == "text"
        )
        usage = events[-1].interaction.usage
    else:
        text, usage = response.output_text, response.usage
    return text, usage.total_output_tokens + usage.total_thought_tokens


def call_gemini_generate_sdk(url, stream):
    client, tool_call = make_gemini_client(url), {"id": "c1", "name": "weather"}
    image = {"inline_data": {"mime_type": "image/png", "data": b64decode(IMAGE_DATA)}}
    function = {"name": "weather", "description": "Looks it up", "parameters_json_schema": SCHEMA}
    generate = client.models.generate_content_stream if stream else client.models.generate_content
    response = generate(
        model="m",
        contents=[
            {"role": "user", "parts": [{"text": "Where?"}, image]},
            {"role": "model", "parts": [{"function_call": tool_call | {"args": TOOL_ARGUMENTS}}]},
            {"role": "user", "parts": [{"function_response": tool_call | {"response": {"output": "rain"}}}]},
        ],
        config={
            "system_instruction": "Be brief",
            "max_output_tokens": 900,
            "thinking_config": {"thinking_level": "low"},
            "tools": [{"function_declarations": [function]}],
            "response_mime_type": "application/json",
            "response_json_schema": SCHEMA,
        },
    )
    chunks = list(response) if stream else [response]
    usage = chunks[-1].usage_metadata
    text = "".join(chunk.text or "" for chunk in chunks)
    return text, usage.candidates_token_count + usage.thoughts_token_count


SDK_CALL_BY_PROVIDER = {
    "openai": call_openai_chat_sdk,
    "openai-responses": call_openai_responses_sdk,
    "anthropic": call_anthropic_sdk,
    "gemini": call_gemini_interactions_sdk,
    "gemini-generate": call_gemini_generate_sdk,
}


def convert_keys_to_camel_case(body):
    def convert_key(key_match):
        return re.sub(r"_(\w)", lambda letter_match: letter_match[1].upper(), key_match[0])

    return json.loads(re.sub(r'"\w+":', convert_key, json.dumps(body)))


def get_compared_headers(request):
    names = ("authorization", "x-api-key", "x-goog-api-key", "anthropic-version", "content-type")
    return {name: request.headers.get(name) for name in names}


@pytest.fixture(params=RESPONSES_BY_PROVIDER)
def provider(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["complete", "stream"])
def stream(request):
    return request.param


@pytest.fixture
def endpoint(provider):
    with FakeEndpoint(make_provider_handler(provider)) as endpoint:
        yield endpoint


@pytest.fixture
def model(provider, stream, endpoint, monkeypatch):
    monkeypatch.setenv("MY_KEY", API_KEY)
    return Model(
        f"{provider}:m",
        base_url=endpoint.url,
        api_key_env="MY_KEY",
        system="Be brief",
        max_tokens=900,
        reasoning_effort="low",
        tools=[TOOL],
        schema=SCHEMA,
        stream=stream,
    )


def test_request_with_all_options_equals_sdk_request(model, provider, stream, endpoint):
    model.complete(MESSAGES)
    sdk_text, sdk_token_count = SDK_CALL_BY_PROVIDER[provider](endpoint.url, stream)
    # The SDK confirms the values that the next test expects from the same response.
    assert sdk_text == OUTPUT_TEXT
    assert sdk_token_count == OUTPUT_TOKEN_COUNT
    request, sdk_request = endpoint.requests
    # Google's API accepts both spellings of a field. Its SDK mixes them; evalpond uses the documented one.
    is_mixed_case = provider == "gemini-generate"
    expected_body = convert_keys_to_camel_case(sdk_request.body) if is_mixed_case else sdk_request.body
    assert request.path == sdk_request.path
    assert get_compared_headers(request) == get_compared_headers(sdk_request)
    assert request.body == expected_body


def test_response_with_all_fields_is_parsed(model, stream):
    output = model.complete(MESSAGES)
    assert output.text == OUTPUT_TEXT
    assert output.reasoning == "hm"
    assert output.status == "ok"
    assert output.model == "m"
    assert output.tool_calls == [{"id": "c2", "name": "weather", "arguments": TOOL_ARGUMENTS}]
    assert output.usage == Usage(100, OUTPUT_TOKEN_COUNT, cache_read_tokens=60, reasoning_tokens=480)
    assert (output.first_token_ms is not None) == stream


class Stop(BaseModel):
    city: str
    nights: int | None = None


class Trip(BaseModel):
    stops: list[Stop]


def test_schema_from_pydantic_class_matches_openai_sdk():
    with FakeEndpoint(lambda request: '{"stops": [{"city": "Oslo"}]}') as endpoint:
        output = Model("openai:m", base_url=endpoint.url, schema=Trip).complete("hi")
        completions = make_openai_client(endpoint.url).chat.completions
        sdk_response = completions.parse(model="m", messages=output.messages, response_format=Trip)
    request, sdk_request = endpoint.requests
    assert request.body["response_format"] == sdk_request.body["response_format"]
    assert output.parsed == sdk_response.choices[0].message.parsed.model_dump()
