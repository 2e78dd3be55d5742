from pathlib import Path

from evalpond import Model
from evalpond.targets.embedding import build_embedding_target

BASE_URL = "http://127.0.0.1:8080/v1"


def describe_target(definition, limits):
    return build_embedding_target(definition, Path.cwd(), limits).describe()


def test_model_with_aliased_option_builds_same_target_as_its_dict():
    options = {"model": "openai:m", "base_url": BASE_URL, "schema": {"type": "object"}}
    assert describe_target(Model(**options), {}) == describe_target(options, {})


def test_model_inherits_only_limits_that_it_does_not_set():
    options = {"model": "openai:m", "base_url": BASE_URL, "retries": 1}
    description = describe_target(Model(**options), {"retries": 5, "timeout": 7.0})
    assert description == describe_target(options | {"timeout": 7.0}, {})
