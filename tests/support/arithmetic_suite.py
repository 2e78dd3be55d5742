"""A suite of addition questions, and a `FakeEndpoint` handler that solves them."""

import json
from collections import Counter
from pathlib import Path

import yaml

PRICE = {"input": 600, "output": 800}
COST_PER_CALL_USD = 0.01  # The endpoint's default 10 input and 5 output tokens, at PRICE.
JUDGE_CONFIG = {"type": "judge", "criteria": "Is it right?", "model": "grader"}


def write_arithmetic_suite(endpoint, count=10, targets=("main",), **suite_keys):
    """Write sums.yaml, a dataset of `count` examples, and a project file with `targets` and `grader`."""
    rows = "".join(f"{index}+{index},{2 * index}\n" for index in range(count))
    Path("sums.csv").write_text(f"question,expected\n{rows}")
    project_targets = {name: make_priced_model_config(endpoint, name) for name in (*targets, "grader")}
    Path("evalpond.yaml").write_text(yaml.safe_dump({"targets": project_targets}))
    suite = {"dataset": "sums.csv", "evaluators": ["exact"], "targets": list(targets), **suite_keys}
    Path("sums.yaml").write_text(yaml.safe_dump(suite, sort_keys=False))


def update_arithmetic_suite(**suite_keys):
    path = Path("sums.yaml")
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | suite_keys))


def make_priced_model_config(endpoint, name, **options):
    return {"model": f"openai:{name}", "base_url": endpoint.url, "price": PRICE, "retries": 0, **options}


def parse_operand(request):
    return int(request.prompt.rpartition("+")[2])


def respond_with_sum(request):
    if request.body["model"] == "grader":
        return json.dumps({"reason": "It adds up.", "score": 1})
    return str(2 * parse_operand(request))


def count_calls_by_model(endpoint):
    return Counter(request.body["model"] for request in endpoint.requests)
