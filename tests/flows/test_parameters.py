import pytest

from evalpond.core.errors import BadInput
from evalpond.flows.parameters import validate_baseline, validate_target_names
from evalpond.suites.project import Project
from evalpond.suites.suite import load_suite
from support.cli import make_echo_examples, write_suite


@pytest.fixture
def suite():
    return load_suite(
        write_suite(examples=make_echo_examples(1), targets={"tiny": {"model": "local:org/model"}})
    )


@pytest.mark.parametrize("target", ["tiny", "openai:gpt-5.1", "groq:meta-llama/llama-4:free"])
def test_validate_target_names_accepts_name_or_hosted_model(suite, target):
    validate_target_names(Project.find(), suite, [target])


@pytest.mark.parametrize(
    "target",
    [
        "local:org/model",
        "LOCAL:model",
        " local:model",
        "http://127.0.0.1:1/v1",
        "openai:../files",
        "openai:/directory/model",
        "outputs.jsonl",
    ],
)
def test_validate_target_names_rejects_local_model_url_or_path(suite, target):
    with pytest.raises(BadInput, match="a deployment takes nothing else"):
        validate_target_names(Project.find(), suite, [target])


@pytest.mark.parametrize("baseline", ["export.json", "../abcdef12", "/abcdef12", "export"])
def test_validate_baseline_rejects_path(baseline):
    with pytest.raises(BadInput, match="first, last, none"):
        validate_baseline(baseline)
