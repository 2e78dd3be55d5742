"""Building targets from their definitions, and the errors in those definitions."""

import subprocess
import sys
from pathlib import Path

import pytest

from evalpond.core.errors import BadInput
from evalpond.core.settings import ConfigError
from evalpond.core.types import Example
from evalpond.models.model import Model
from support.endpoint import FakeEndpoint

UNUSED_URL = "http://127.0.0.1:1/v1"
SUITE_PROMPT = "suite {{ question }}"


@pytest.fixture
def prompted_model():
    """The definition of a model with a `prompt` and a `system` text."""
    Path("prompt.txt").write_text("target {{ question }}")
    return {"model": "openai:m", "base_url": UNUSED_URL, "prompt": {"file": "prompt.txt"}, "system": "Rhyme."}


@pytest.mark.parametrize(
    ("definition", "key_path", "expected_message"),
    [
        ({"model": "openai:m", "max_token": 1}, ("max_token",), "Did you mean 'max_tokens'"),
        ({"modle": "openai:m"}, ("modle",), "Did you mean 'model'"),
        ({"model": "opnai:m"}, ("model",), "Did you mean 'openai'"),
        ("gpt", ("model",), "provider:model"),
        ({"model": "openai:m", "function": "a:b"}, ("function",), "Keep one"),
        ({"model": "openai:m", "price": {"input": 1, "outptu": 2}}, ("price", "outptu"), "'output'"),
        ({"model": "openai:m", "concurrency": 0}, ("concurrency",), "greater than"),
        ({"model": "openai:m", "base_url": "127.0.0.1:80"}, ("base_url",), "not an HTTP URL"),
        ({"model": "openai:m", "extra_body": {"stream": True}}, ("extra_body",), "'stream'"),
        (
            {"model": "openai:m", "prompt": [{"content": "a"}, {"role": "usr"}]},
            ("prompt", 1, "role"),
            "'user'",
        ),
        ({"model": "openai:m", "prompt": "{{ a"}, ("prompt",), "template"),
        (
            {"model": "local:m", "extra_body": {"enable_shell": True}},
            ("extra_body", "enable_shell"),
            "takes no",
        ),
        ({"function": "not_there:f"}, ("function",), "cannot import"),
        ({"function": lambda example: 1, "args": {"k": 1}}, ("args",), "'k'"),
        (lambda: 1, ("function",), "given the example"),
        ({"timeout": 1}, (), "needs `model`"),
        (None, (), "not a target"),
    ],
)
def test_invalid_definition_error_has_key_path(make_target, definition, key_path, expected_message):
    with pytest.raises(ConfigError) as error_info:
        make_target(definition)
    assert error_info.value.key_path == key_path
    assert expected_message in str(error_info.value)


@pytest.mark.parametrize(
    ("definition", "is_model", "can_provide_contexts"),
    [
        ({"model": "openai:m", "base_url": UNUSED_URL}, True, False),
        ("suite-default", True, False),
        (lambda example: "a", False, True),
        ({"combo": ["suite-default"]}, False, True),
        ({"url": UNUSED_URL}, False, False),
        ({"url": UNUSED_URL, "fields": {"contexts": "docs"}}, False, True),
        ({"outputs": "outputs.jsonl"}, False, False),
        ({"outputs": "outputs.jsonl", "fields": {"contexts": "docs"}}, False, True),
    ],
)
def test_target_properties_follow_definition(make_target, definition, is_model, can_provide_contexts):
    Path("outputs.jsonl").write_text('{"output": "a", "docs": ["d"]}')
    target = make_target(definition)
    assert target.is_model == is_model
    assert target.can_provide_contexts == can_provide_contexts


def test_model_constructor_equals_parsed_definition():
    assert Model("openai:m", max_tokens=5) == Model.parse({"model": "openai:m", "max_tokens": 5})


def test_model_constructor_with_unknown_keyword_raises():
    with pytest.raises(BadInput, match="Did you mean 'temperature'"):
        Model("openai:m", temprature=1)


def test_model_without_prompt_uses_suite_prompt(make_target, call_target):
    with FakeEndpoint() as endpoint:
        target = make_target({"model": "openai:m", "base_url": endpoint.url}, SUITE_PROMPT)
        assert call_target(target, "{{ 1 }}").text == "suite {{ 1 }}"


def test_model_prompt_overrides_suite_prompt(make_target, call_target, prompted_model):
    with FakeEndpoint() as endpoint:
        target = make_target(prompted_model | {"base_url": endpoint.url}, SUITE_PROMPT)
        assert call_target(target).text == "target hi"


def test_judge_ignores_configured_prompts(make_target, call_target, prompted_model):
    messages = [{"role": "system", "content": "s"}, {"role": "user", "content": "{{ u }}"}]
    with FakeEndpoint() as endpoint:
        judge = make_target(prompted_model | {"base_url": endpoint.url}, is_judge=True)
        assert call_target(judge, Example(inputs={"messages": messages})).messages == messages


def test_describe_includes_prompt_file_content(make_target, prompted_model):
    config = make_target(prompted_model).describe()
    assert config["prompt"] == [{"role": "user", "content": "target {{ question }}"}]


def test_validate_example_without_prompt_variable_raises(make_target, prompted_model):
    with pytest.raises(BadInput, match="Did you mean 'questions'"):
        make_target(prompted_model).validate_example(Example(inputs={"questions": "hi"}))


@pytest.mark.slow
def test_factory_import_loads_no_heavy_library():
    script = (
        "import sys, evalpond.targets.factory; print({'aiohttp', 'httpx', 'mistralrs'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
