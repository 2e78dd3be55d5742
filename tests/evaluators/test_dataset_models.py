import pytest

from evalpond.core.settings import ConfigError
from evalpond.evaluators.factory import build_evaluators


@pytest.mark.parametrize("evaluator_type", ["similarity", "factuality"])
@pytest.mark.parametrize("model", ["local:weights", " LOCAL:weights"])
def test_dataset_evaluator_with_local_model_in_any_case_is_rejected(evaluator_type, model):
    with pytest.raises(ConfigError, match="a target's name or a hosted"):
        build_evaluators([{"type": evaluator_type, "model": model}], suite_directory=None)
