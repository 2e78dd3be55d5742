"""Run a workload through evalpond's Python API, and print the number of correct outputs."""

import sys

from evalpond import Dataset, Model, evaluate
from evalpond.evaluators import exact

experiment = evaluate(
    Dataset.from_file("dataset.jsonl"),
    Model("openai:gpt-4o-mini"),
    [exact()],
    prompt="Reply with the number alone. {{ question }}",
    max_concurrency=int(sys.argv[1]),
    quiet=True,
)
print(experiment.passed)
