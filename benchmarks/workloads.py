"""The workloads that commands are timed on. Each writes a project directory."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path

ENGLISH_WORDS = (
    "the parcel left our depot on Monday, but its label was torn and nobody could say where it went"
)
NON_LATIN_WORDS = (
    "посылка ушла со склада 包裹周一离开了仓库 ラベルが破れていました لم يصل الطرد पार्सल नहीं पहुँचा 📦"
)
JUDGE_CONFIG = {"type": "judge", "criteria": "Is the sum right?", "model": "openai:judge"}


@dataclass(frozen=True)
class Workload:
    """A suite, and the behaviour of the model server that it calls.

    Attributes:
        concurrency: None leaves the targets at their default.
        latency_sigma: The standard deviation of the logarithm of the latency.
        lower_bound_seconds: The shortest time that the server's latency and rate limit allow.
        padding_word_count: The number of words from `vocabulary` that precede each question.
    """

    name: str
    example_count: int
    concurrency: int | None = 64
    latency_ms: int = 0
    latency_sigma: float = 0
    max_requests_per_second: int = 0
    lower_bound_seconds: float | None = None
    padding_word_count: int = 0
    vocabulary: str = ENGLISH_WORDS
    target_count: int = 1
    has_judge: bool = False
    target_options: dict[str, object] = field(default_factory=dict)

    @property
    def result_count(self) -> int:
        return self.example_count * self.target_count

    @property
    def endpoint_path(self) -> str:
        return f"/{self.latency_ms}/{self.latency_sigma}/{self.max_requests_per_second}/v1"

    def write_project(self, directory: Path) -> None:
        # The model name is in the price table, so every call is priced.
        target = {"model": "openai:gpt-4o-mini", **self.target_options}
        if self.concurrency:
            target["concurrency"] = self.concurrency
        suite = {
            "name": "sums",
            "dataset": "dataset.jsonl",
            "prompt": "Reply with the number alone. {{ question }}",
            "evaluators": ["exact", JUDGE_CONFIG] if self.has_judge else ["exact"],
            "targets": {f"adder{index}": target for index in range(self.target_count)},
            "baseline": "first" if self.target_count > 1 else "none",
            "gate": {"min_pass_rate": 1},
        }
        (directory / "suite.yaml").write_text(json.dumps(suite))
        (directory / "evalpond.yaml").touch()
        self._write_dataset(directory / "dataset.jsonl")

    def _write_dataset(self, path: Path) -> None:
        """Write random sums, so that an output is correct only for its own example."""
        rng, vocabulary = random.Random(0), self.vocabulary.split()
        with path.open("w", encoding="utf-8") as file:
            for index in range(self.example_count):
                a, b = rng.randrange(10**6), rng.randrange(10**6)
                padding = rng.choices(vocabulary, k=self.padding_word_count)
                question = " ".join([*padding, f"What is {a} + {b}?"])
                example = {"id": str(index), "question": question, "expected": str(a + b)}
                print(json.dumps(example, ensure_ascii=False), file=file)


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("10", 10, concurrency=10),
        Workload("2k", 2_000),
        Workload("20k", 20_000),
        Workload("100k", 100_000),
        Workload("1m", 1_000_000),
        Workload("slow", 5_120, concurrency=256, latency_ms=200, lower_bound_seconds=4),
        Workload(
            "limited",
            1_000,
            concurrency=None,
            latency_ms=500,
            max_requests_per_second=50,
            lower_bound_seconds=19.5,
        ),
        Workload("own-price", 2_000, target_options={"price": {"input": 0.1, "output": 0.4}}),
        Workload("long", 1_000, padding_word_count=4_000),
        Workload("non-latin", 1_000, padding_word_count=300, vocabulary=NON_LATIN_WORDS),
        Workload("uneven", 1_000, concurrency=128, latency_ms=100, latency_sigma=1),
        Workload("targets", 2_000, target_count=3),
        Workload("judge", 2_000, has_judge=True),
        Workload("stream", 2_000, target_options={"stream": True}),
    )
}
