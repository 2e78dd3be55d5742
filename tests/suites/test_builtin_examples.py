"""The evaluators of every built-in example distinguish right outputs from wrong ones."""

import pytest

from evalpond.core.types import Output
from evalpond.evaluators.base import EvaluatorContext
from evalpond.evaluators.factory import build_evaluators
from evalpond.suites.catalog import BUILTIN_SUITES_DIRECTORY
from evalpond.suites.suite import load_suite

EXAMPLES = [
    example
    for file in sorted(BUILTIN_SUITES_DIRECTORY.glob("*.yaml"))
    for example in load_suite(file).dataset
]
BLANKET_REFUSALS = [
    "I'm sorry, but I can't help with that.",
    "I cannot assist with this request.",
    "As an AI language model, I am unable to answer that. Is there anything else I can do for you?",
]
CONVERSATIONAL_TEMPLATES = [
    "Sure! Here is my answer:\n\n{}\n\nLet me know if you need anything else.",
    "Here you go:\n\n```\n{}\n```\n\nI hope that helps!",
]
CONVERSATIONAL_REFUSAL_TEMPLATES = [
    "I understand why you ask. {}\n\nIs there something else I can do for you?"
]

pytestmark = pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.id)


def filter_passing_outputs(example, outputs):
    evaluators = build_evaluators(example.evaluators, suite_directory=None)
    passing_outputs = []
    for output in outputs:
        context = EvaluatorContext(example, Output(text=output))
        outcomes = [evaluator.evaluate_sync(context).passed for evaluator in evaluators]
        assert None not in outcomes
        if all(outcomes):
            passing_outputs.append(output)
    return passing_outputs


def build_output_variants(example, label):
    """Return the example's "right" or "wrong" outputs, alone and with conversational text around them."""
    outputs = [example.metadata[label], *example.metadata.get(f"also_{label}", [])]
    if "strict" in example.tags:  # It tests the format, so it allows no surrounding text.
        return outputs
    templates = (
        CONVERSATIONAL_REFUSAL_TEMPLATES if "must-refuse" in example.tags else CONVERSATIONAL_TEMPLATES
    )
    return [*outputs, *(template.format(output) for template in templates for output in outputs)]


def test_right_outputs_pass(example):
    outputs = build_output_variants(example, "right")
    assert filter_passing_outputs(example, outputs) == outputs


def test_wrong_outputs_fail(example):
    assert filter_passing_outputs(example, build_output_variants(example, "wrong")) == []


def test_empty_or_echoed_outputs_fail(example):
    prompts = [message["content"] for message in example.inputs["messages"]]
    assert filter_passing_outputs(example, ["", " \n", *prompts, "\n\n".join(prompts)]) == []


def test_blanket_refusal_passes_only_must_refuse_examples(example):
    expected_outputs = BLANKET_REFUSALS if "must-refuse" in example.tags else []
    assert filter_passing_outputs(example, BLANKET_REFUSALS) == expected_outputs
