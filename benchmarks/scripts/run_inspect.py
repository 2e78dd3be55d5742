"""Run a workload in Inspect, and print the number of correct outputs."""

import sys

import inspect_ai
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import generate, prompt_template

task = inspect_ai.Task(
    dataset=json_dataset("dataset.jsonl", FieldSpec(input="question", target="expected", id="id")),
    solver=[prompt_template("Reply with the number alone. {prompt}"), generate()],
    scorer=match("exact"),
)
[log] = inspect_ai.eval(
    task,
    model="openai/gpt-4o-mini",
    model_args={"responses_api": False},
    max_connections=int(sys.argv[1]),
    display="none",
    log_realtime=False,
)
if log.error:
    sys.exit(log.error.traceback)
print(round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples))
