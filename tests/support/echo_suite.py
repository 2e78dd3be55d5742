"""A suite on recorded outputs, which are correct unless a test overrides them."""

import json
from pathlib import Path

from support.cli import make_echo_examples, write_suite


def write_echo_suite(count=12, output_overrides=None, file="suite.yaml", **suite_keys):
    """Write a suite of `count` examples to `file`, and return its path.

    `output_overrides` maps example ids to outputs. An example whose output is None becomes an error.
    """
    examples = make_echo_examples(count)
    outputs = {example["id"]: example["reference"] for example in examples} | (output_overrides or {})
    target = {"outputs": f"{Path(file).stem}.jsonl", "column": "text"}
    suite_path = write_suite(
        file, **{"examples": examples, "evaluators": ["exact"], "targets": {"bot": target}, **suite_keys}
    )
    rows = [
        json.dumps({"id": example_id, "text": text}) + "\n"
        for example_id, text in outputs.items()
        if text is not None
    ]
    suite_path.with_suffix(".jsonl").write_text("".join(rows))
    return suite_path


def make_incorrect_outputs(count):
    return {f"e{index}": f"wrong {index}" for index in range(count)}
