"""`local:` chat models, which mistralrs runs."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from evalpond.core.errors import BadInput, ErrorKind
from evalpond.models.backends import local
from support.requirements import require_dependency

MODEL_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def offline_hub(monkeypatch):
    """The `huggingface_hub` module, in offline mode."""
    require_dependency(find_spec("mistralrs"), "the local extra")
    import huggingface_hub.constants

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return huggingface_hub


@pytest.mark.slow
@pytest.mark.xdist_group("local_model")
class TestDownloadedModel:
    """The process loads the engine once, so these tests share it."""

    @pytest.fixture(autouse=True)
    def model_directory(self, offline_hub):
        weights_path = offline_hub.try_to_load_from_cache(MODEL_NAME, "model.safetensors")
        return Path(require_dependency(weights_path, f"{MODEL_NAME}, downloaded")).parent

    @pytest.fixture(autouse=True)
    def assert_stdout_is_empty(self, capfd):
        """Checks every test, because any of them may be the one that loads the engine."""
        yield
        assert capfd.readouterr().out == ""

    @pytest.fixture
    def target_by_name(self, make_target):
        return make_target({"model": f"local:{MODEL_NAME}", "temperature": 0, "max_tokens": 12})

    @pytest.fixture
    def target_by_directory(self, make_target, model_directory):
        return make_target({"model": f"local:{model_directory}", "temperature": 0, "max_tokens": 2})

    def test_call_by_hub_name_returns_free_output(self, target_by_name, call_target):
        output = call_target(target_by_name, "What is the capital of France?")
        assert "Paris" in output.text
        assert output.cost_usd == 0
        assert output.model == MODEL_NAME

    def test_call_with_prompt_over_context_length_is_bad_request(self, target_by_name, call_target):
        assert call_target(target_by_name, "word " * 9000).kind == ErrorKind.BAD_REQUEST

    def test_call_that_reaches_max_tokens_is_truncated(self, target_by_directory, call_target):
        output = call_target(target_by_directory, "What is the capital of France?")
        assert output.status == "truncated"
        assert output.usage.output_tokens == 2

    def test_targets_for_same_model_share_one_engine(self, target_by_name, target_by_directory, call_targets):
        call_targets([target_by_name, target_by_directory], [])
        assert local._get_cached_engine.cache_info().currsize == 1


@pytest.mark.parametrize(
    ("model_name", "expected_message"),
    [
        ("nobody/nothing", "cannot be downloaded"),
        ("./absent", "no directory"),
        (".", "no config"),
        ("./corrupt", "cannot load"),
    ],
)
@pytest.mark.usefixtures("offline_hub")
def test_local_model_that_cannot_load_raises_bad_input(
    make_target, call_target, model_name, expected_message
):
    Path("corrupt").mkdir()
    for file_name in ("config.json", "model.safetensors"):
        Path("corrupt", file_name).write_text("{}")
    with pytest.raises(BadInput, match=expected_message):
        call_target(make_target(f"local:{model_name}"))


def test_local_model_without_extra_suggests_installing_it(make_target, monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    with pytest.raises(BadInput, match=r"pip install '\.\[local\]'"):
        make_target(f"local:{MODEL_NAME}")
