import pickle

import pytest

from evalpond.core.errors import BadInput, TargetExampleError
from evalpond.core.settings import ConfigError


@pytest.mark.parametrize(
    ("error", "attribute_names"),
    [
        (BadInput("invalid", "suite.yaml", 3), ["message", "file", "line"]),
        (
            ConfigError("evaluator 1: invalid", ("a", 0), suggestion="b", reason="invalid"),
            ["key_path", "suggestion", "reason"],
        ),
        (TargetExampleError("a", BadInput("invalid", "cases.csv", 2)), ["target_name", "file", "line"]),
    ],
)
def test_pickled_error_keeps_its_values(error, attribute_names):
    restored_error = pickle.loads(pickle.dumps(error))

    assert type(restored_error) is type(error)
    assert str(restored_error) == str(error)
    for name in attribute_names:
        assert getattr(restored_error, name) == getattr(error, name)
