"""A suite of recorded targets, each specified by a string of outcomes."""

import json
from pathlib import Path

from support.cli import invoke_cli, write_suite


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_recorded_suite(
    outcomes_by_target, cases=None, cost_usd_by_target=None, latency_ms_by_target=None, **suite_keys
):
    """Write suite.yaml, its dataset, and a file of outputs for each target.

    Args:
        outcomes_by_target: One character per example: "1" is a pass, "0" a failure and "-" an error.
        cases: The dataset's rows. By default, they are tagged "even" and "odd" and have the reference "1".
        cost_usd_by_target: For each target, a function from an example's index to its cost.
        latency_ms_by_target: For each target, a function from an example's index to its latency.
    """
    example_count = max(map(len, outcomes_by_target.values()))
    write_jsonl("cases.jsonl", cases or map(_make_case, range(example_count)))
    metric_sources = {"cost_usd": cost_usd_by_target, "latency_ms": latency_ms_by_target}
    targets = {}
    for name, outcomes in outcomes_by_target.items():
        metric_functions = {metric: source[name] for metric, source in metric_sources.items() if source}
        rows = [
            {"id": f"e{index}", "text": outcome}
            | {metric: compute_metric(index) for metric, compute_metric in metric_functions.items()}
            for index, outcome in enumerate(outcomes)
            if outcome != "-"
        ]
        write_jsonl(f"{name}.jsonl", rows)
        targets[name] = {
            "outputs": f"{name}.jsonl",
            "column": "text",
            "fields": {metric: metric for metric in metric_functions},
        }
    write_suite(**{"dataset": "cases.jsonl", "evaluators": ["exact"], "targets": targets, **suite_keys})


def run_recorded_suite(*options):
    return invoke_cli("run", "suite.yaml", "--json", *options)


def get_comparison(result, metric="pass_rate"):
    comparisons = result.json["comparisons"]
    [comparison] = [comparison for comparison in comparisons if comparison["metric"] == metric]
    return comparison


def join_gate_reasons(result):
    return " ".join(result.json["gate"]["reasons"])


def _make_case(index):
    example_id = f"e{index}"
    return {"id": example_id, "tags": ["odd" if index % 2 else "even"], "input": example_id, "reference": "1"}
