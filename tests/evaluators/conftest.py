import asyncio
from pathlib import Path

import pytest

from evalpond.core.types import Example, Output
from evalpond.evaluators.base import EvaluatorContext
from evalpond.evaluators.factory import build_evaluators


@pytest.fixture(scope="session")
def score():
    """A function that builds an evaluator, validates an example and scores an output, as a run does."""

    def score_output(definition, output, reference=None, *, inputs=None, call_model=None, context=None):
        [evaluator] = build_evaluators([definition], Path.cwd())
        example = Example(inputs=inputs or {"question": "Capital of France?"}, reference=reference)
        evaluator.validate_example(example)
        output = Output(output) if isinstance(output, str) else output
        evaluator_context = EvaluatorContext(example, output, context)
        if evaluator.is_async:
            return asyncio.run(evaluator.evaluate(evaluator_context, call_model))
        return evaluator.evaluate_sync(evaluator_context)

    return score_output
