"""Measure each deterministic evaluator's CPU time for 100,000 outputs, and how slow evaluators affect calls.

Usage: python benchmarks/evaluators.py [speed | interference]
"""

import asyncio
import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from evalpond import Example, Output, evaluate
from evalpond.evaluators.base import EvaluatorContext
from evalpond.evaluators.factory import build_evaluators

OUTPUT_COUNT = 100_000
MAX_CPU_SECONDS = 5
VOCABULARY = "the a of order was sent to refund within days we your parcel is late and will arrive on Monday"
WORDS = VOCABULARY.split()
SCHEMA = {"type": "object", "required": ["days"], "properties": {"days": {"type": "integer"}}}


def make_sentence_pair(rng):
    """Return an output and a reference of ten words and a number. Two of the words are sampled twice."""
    reference = rng.choices(WORDS, k=10)
    output = [rng.choice(WORDS) if index in (3, 7) else word for index, word in enumerate(reference)]
    return (f"{' '.join(words)} {rng.randrange(100)}." for words in (output, reference))


def make_json_pair(rng):
    return (json.dumps({"days": rng.randrange(3), "item": rng.choice(WORDS)}) for _ in range(2))


def make_choice_pair(rng):
    return f"It was sent late, so the answer is ({rng.choice('ABCD')}).", "B"


def make_label_pair(rng):
    return f"This one is {rng.choice(['spam', 'ham'])}.", "spam"


# Each case is an evaluator's configuration, and a function that returns an output and its reference.
CASES = [
    *((name, make_sentence_pair) for name in ("exact", "contains", "starts_with", "numeric", "refusal")),
    ({"type": "regex", "value": r"\d+ days"}, make_sentence_pair),
    ({"type": "length", "max": 20, "unit": "words"}, make_sentence_pair),
    ("choice", make_choice_pair),
    ({"type": "classification", "labels": ["spam", "ham"]}, make_label_pair),
    *((name, make_sentence_pair) for name in ("levenshtein", "f1", "rouge", "bleu", "chrf")),
    ("json", make_json_pair),
    ({"type": "json", "name": "json with a schema", "schema": SCHEMA}, make_json_pair),
    ("json_match", make_json_pair),
]


def measure_speed():
    """Print the CPU time of each evaluator in `CASES`."""
    contexts, previous_make_pair = [], None
    for config, make_pair in CASES:
        if make_pair is not previous_make_pair:
            contexts, previous_make_pair = make_contexts(make_pair), make_pair
        [evaluator] = build_evaluators([config], Path.cwd())
        start_time = time.process_time()
        error_count = sum(evaluator.evaluate_sync(context).error is not None for context in contexts)
        cpu_seconds = time.process_time() - start_time
        assert not error_count
        suffix = "  over the limit" if cpu_seconds > MAX_CPU_SECONDS else ""
        print(f"{evaluator.name:20} {cpu_seconds:5.2f} s{suffix}")


def make_contexts(make_pair):
    rng = random.Random(0)
    pairs = (make_pair(rng) for _ in range(OUTPUT_COUNT))
    return [
        EvaluatorContext(Example(inputs={}, reference=reference), Output(output))
        for output, reference in pairs
    ]


def measure_interference():
    """Print the latencies of 200 calls of 100 ms, at a concurrency of 8, under each kind of evaluator."""
    completion_times = []

    async def generate_output(example):
        for _ in range(5):  # An HTTP request also returns to the event loop several times.
            await asyncio.sleep(0.02)
        completion_times.append(time.perf_counter())
        return "ok"

    examples = [{"input": str(index)} for index in range(200)]
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["EVALPOND_HOME"] = home_directory
        for evaluator in (pass_immediately, pass_after_sleep, pass_after_computation):
            completion_times.clear()
            experiment = evaluate(examples, generate_output, [evaluator], max_concurrency=8, quiet=True)
            summary = experiment.summary()
            print(
                f"{evaluator.__name__:22} p50 {summary['p50_ms']:.0f} ms, p95 {summary['p95_ms']:.0f} ms, "
                f"calls took {completion_times[-1] - completion_times[0]:.1f} s, "
                f"run took {summary['total_ms'] / 1000:.1f} s"
            )


def pass_immediately():
    return True


def pass_after_sleep():
    time.sleep(0.2)
    return True


def pass_after_computation():
    deadline = time.thread_time() + 0.03
    while time.thread_time() < deadline:
        sum(range(20_000))
    return True


def main():
    for name, measure in (("speed", measure_speed), ("interference", measure_interference)):
        if name in (sys.argv[1:] or [name]):
            measure()


if __name__ == "__main__":
    main()
