"""Time whole `evalpond run` processes against loopback servers with rate limits, low capacity and faults.

Usage: python benchmarks/limits.py [SCENARIO ...]
"""

import asyncio
import json
import multiprocessing
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.endpoint import FakeEndpoint, FakeResponse, make_chat_completion
from support.simulation import (
    make_fixed_window,
    make_sliding_window,
    make_strict_sliding_window,
    make_token_bucket,
)

FAULT_RESPONSES = [
    FakeResponse(500),
    FakeResponse(should_disconnect=True),
    FakeResponse(delay_seconds=3600),
    FakeResponse(body=make_chat_completion("cut"), should_truncate_body=True),
    FakeResponse(200, "<html>Bad gateway</html>"),
]


@dataclass
class Scenario:
    """A server's behaviour, and the calls that are made to it. No run can take less than the lower bound."""

    call_count: int
    latency_seconds: float
    lower_bound_seconds: float
    make_rate_limiter: Callable | None = None
    server_concurrency: int | None = None
    fault_probability: float = 0
    target_options: dict = field(default_factory=dict)


SCENARIOS = {
    "bucket-50": Scenario(1000, 0.5, 19.5, partial(make_token_bucket, 50)),
    "fixed-50": Scenario(1000, 0.5, 19.5, partial(make_fixed_window, 50)),
    "sliding-50": Scenario(1000, 0.5, 19.5, partial(make_sliding_window, 50)),
    "strict-50": Scenario(1000, 0.5, 19.5, partial(make_strict_sliding_window, 50)),
    "sliding-5": Scenario(100, 0.5, 19.5, partial(make_sliding_window, 5)),
    "bucket-5": Scenario(100, 0.5, 19.5, partial(make_token_bucket, 5)),
    "bucket-500": Scenario(10_000, 0.5, 19.5, partial(make_token_bucket, 500)),
    "ten-calls": Scenario(10, 0.2, 0.2),
    "unlimited": Scenario(1000, 0.5, 1),
    "one-slot": Scenario(30, 0.3, 9, server_concurrency=1),
    "four-slots": Scenario(100, 0.3, 7.5, server_concurrency=4),
    "concurrency-256": Scenario(5120, 0.2, 4, target_options={"concurrency": 256}),
    "faults": Scenario(2000, 0.05, 0.2, fault_probability=0.2),
}


def main():
    for name in sys.argv[1:] or SCENARIOS:
        print(f"{name}: {measure_scenario(SCENARIOS[name])}", flush=True)


def measure_scenario(scenario):
    """Run `scenario`, and return its metrics as one line of text."""
    connection, server_connection = multiprocessing.Pipe()
    server = multiprocessing.Process(target=run_server, args=(scenario, server_connection), daemon=True)
    server.start()
    with tempfile.TemporaryDirectory() as directory:
        url, start_time = connection.recv(), time.perf_counter()
        result = run_suite(scenario, url, Path(directory))
        seconds = time.perf_counter() - start_time
    connection.send("stop")
    request_count, latencies, active_seconds = connection.recv()
    server.join()
    success_count = len(latencies)
    if result.returncode:
        return (
            f"exit code {result.returncode} after {seconds:.1f} s, {success_count} succeeded: "
            f"{result.stderr[-500:]}"
        )
    return (
        f"{seconds:.2f} s, {seconds / scenario.lower_bound_seconds:.2f}× the lower bound, "
        f"{active_seconds / scenario.lower_bound_seconds:.2f}× from the first request to the last response, "
        f"{success_count} succeeded, {1 - success_count / request_count:.1%} rate limited or failed, "
        f"median {statistics.median(latencies):.3f} s"
    )


def run_server(scenario, connection):
    """Send the server's URL on `connection`, and serve until a message arrives.

    Then send the request count, the latencies of the successful requests, and the seconds from the first
    request to the last response.
    """
    try_acquire = scenario.make_rate_limiter() if scenario.make_rate_limiter else lambda now: True
    slots = asyncio.Semaphore(scenario.server_concurrency) if scenario.server_concurrency else nullcontext()
    latencies, event_times = [], []

    async def handle_request(request):
        event_times.append(arrival_time := time.monotonic())
        if not try_acquire(arrival_time):
            return FakeResponse(429, {"error": {"message": "Slow down"}}, {"Retry-After": "1"})
        if random.random() < scenario.fault_probability:
            return random.choice(FAULT_RESPONSES)
        async with slots:
            await asyncio.sleep(scenario.latency_seconds)
        event_times.append(time.monotonic())
        latencies.append(event_times[-1] - arrival_time)
        return request.prompt

    with FakeEndpoint(handle_request) as endpoint:
        connection.send(endpoint.url)
        connection.recv()
        active_seconds = max(event_times, default=0) - min(event_times, default=0)
        connection.send((len(endpoint.requests), latencies, active_seconds))


def run_suite(scenario, url, directory):
    examples = ({"question": f"q{index}", "reference": f"q{index}"} for index in range(scenario.call_count))
    (directory / "examples.jsonl").write_text("\n".join(map(json.dumps, examples)))
    suite = {
        "dataset": "examples.jsonl",
        "targets": {"model": {"model": "openai:m", "base_url": url, **scenario.target_options}},
        "evaluators": ["exact"],
        "gate": {"min_pass_rate": 1},
    }
    (directory / "suite.yaml").write_text(json.dumps(suite))
    command = [Path(sys.executable).with_name("evalpond"), "run", "suite.yaml"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=900)


if __name__ == "__main__":
    main()
