"""The construction of a `Model` in Python."""

import pickle

import pytest

from evalpond.core.settings import ConfigError
from evalpond.models.model import Model


@pytest.mark.parametrize(
    ("model", "options", "expected_key_path"),
    [
        ("m", {}, ("model",)),
        ("openai:m", {"temprature": 1}, ("temprature",)),
        ("openai:m", {"self": 1}, ("self",)),
        ("openai:m", {"price": {"input": -1, "output": 1}}, ("price", "input")),
    ],
)
def test_model_with_invalid_option_raises_config_error(model, options, expected_key_path):
    with pytest.raises(ConfigError) as exc_info:
        Model(model, **options)
    assert exc_info.value.key_path == expected_key_path


def test_model_after_pickling_is_equal():
    model = Model("openai:m", max_tokens=5)
    assert pickle.loads(pickle.dumps(model)) == model


def test_model_after_pickling_keeps_explicitly_set_fields():
    model = Model("openai:m", timeout=600)
    assert pickle.loads(pickle.dumps(model)).model_fields_set == {"model", "timeout"}
