import pytest

import evalpond
from evalpond.evaluators import exact
from support.cli import make_echo_examples


@pytest.fixture
def run_experiment():
    """A function that evaluates `example_count` examples in the current warehouse."""

    def run_experiment(example_count, **options):
        examples = make_echo_examples(example_count)
        return evalpond.evaluate(examples, lambda example: "text 0", [exact()], quiet=True, **options)

    return run_experiment
