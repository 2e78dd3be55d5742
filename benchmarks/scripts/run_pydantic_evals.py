"""Run a workload in pydantic-evals, and print the number of correct outputs."""

import json
import sys
from pathlib import Path

from openai import AsyncOpenAI
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

client = AsyncOpenAI()


async def generate_output(question: str) -> str | None:
    messages = [{"role": "user", "content": f"Reply with the number alone. {question}"}]
    response = await client.chat.completions.create(model="gpt-4o-mini", messages=messages)
    return response.choices[0].message.content


with Path("dataset.jsonl").open(encoding="utf-8") as lines:
    cases = [
        Case(name=row["id"], inputs=row["question"], expected_output=row["expected"])
        for row in map(json.loads, lines)
    ]
dataset = Dataset(name="sums", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(generate_output, max_concurrency=int(sys.argv[1]), progress=False)
print(sum(case.assertions["EqualsExpected"].value for case in report.cases))
