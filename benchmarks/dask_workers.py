"""Time a suite with a CPU-bound Python evaluator on one Dask worker process, and on two."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import LocalCluster

FUNCTIONS_SOURCE = """
def echo_input(example):
    return example.inputs["input"]

def consume_cpu(output):
    return sum(n * n for n in range(2_000_000)) > 0
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=400)
    example_count = parser.parse_args().examples
    timings = time_run(1, example_count), time_run(2, example_count)
    print("| | One worker | Two workers | Speed-up |\n|---|---|---|---|")
    labels = "The experiment", "The whole command"
    for label, serial_seconds, parallel_seconds in zip(labels, *timings, strict=True):
        speedup = serial_seconds / parallel_seconds
        print(f"| {label} | {serial_seconds:.1f} s | {parallel_seconds:.1f} s | {speedup:.2f}× |")


def time_run(worker_count: int, example_count: int) -> tuple[float, float]:
    """Return the seconds of the experiment and of the whole command. Exit unless every example passed."""
    cluster = LocalCluster(
        n_workers=worker_count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, TemporaryDirectory() as directory:
        write_project(Path(directory), example_count)
        command = [sys.executable, "-P", "-m", "evalpond", "run", "suite.yaml", "--json"]
        start_time = time.perf_counter()
        result = subprocess.run(
            [*command, "--dask", cluster.scheduler_address], cwd=directory, capture_output=True, text=True
        )
        command_seconds = time.perf_counter() - start_time
    if result.returncode:
        sys.exit(f"evalpond exited with code {result.returncode}:\n{result.stderr}")
    [experiment] = json.loads(result.stdout)["experiments"]
    if experiment["passed"] != example_count:
        sys.exit(f"Only {experiment['passed']} of {example_count} examples passed.")
    return experiment["total_ms"] / 1000, command_seconds


def write_project(directory: Path, example_count: int) -> None:
    suite = {
        "examples": [{"input": f"text {index}"} for index in range(example_count)],
        "targets": {"echo": {"function": "functions:echo_input"}},
        "evaluators": [{"type": "python", "function": "functions:consume_cpu"}],
    }
    (directory / "suite.yaml").write_text(json.dumps(suite))
    (directory / "functions.py").write_text(FUNCTIONS_SOURCE)
    (directory / "evalpond.yaml").touch()


if __name__ == "__main__":
    main()
