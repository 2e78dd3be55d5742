from pathlib import Path

import pytest

CHAT = [{"role": "system", "content": "{{ as typed }}"}, {"role": "user", "content": "q"}]
SAMPLES = [{"input": CHAT, "ideal": ["No", "Yes"]}, {"input": "q", "ideal": "yes"}]


@pytest.mark.slow
@pytest.mark.parametrize("copy_count", [1, 101], ids=["inline", "dataset_file"])
def test_samples_match_case_sensitive_prefix(import_records, run_with_output, copy_count):
    import_records("samples.jsonl", SAMPLES * copy_count)

    run = run_with_output("Yes, it is", "-t", "openai:m")

    assert Path("out/examples.jsonl").exists() == (copy_count > 1)
    assert CHAT in [request.body["messages"] for request in run.requests]
    assert run.experiment["passed"] == copy_count
    assert run.experiment["failed"] == copy_count
