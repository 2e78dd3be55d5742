import pytest

from support.requirements import require_shared_data


@pytest.mark.parametrize(
    ("file_name", "sample_count"),
    [
        ("biology_qa.jsonl", 20),
        ("security_guide.jsonl", 16),
        ("theory_of_mind.jsonl", 100),
        ("samples-md.csv", 1),
    ],
)
def test_import_keeps_every_sample(import_file, run_with_output, file_name, sample_count):
    suite = import_file(require_shared_data(f"inspect/{file_name}"))

    run = run_with_output("nothing", "-t", "openai:m")

    assert len(suite.dataset) == sample_count
    assert len(run.requests) == sample_count
    assert run.experiment["failed"] == sample_count


@pytest.mark.parametrize("file_name", ["samples-mcq.csv", "samples-mcq.jsonl"])
def test_choices_are_labeled_with_letters(import_file, run_with_output, file_name):
    import_file(require_shared_data(f"inspect/{file_name}"))

    run = run_with_output("The answer is A.", "-t", "openai:m")

    [request] = run.requests
    assert "A) 1\nB) 2" in request.prompt
    assert "J) 10" in request.prompt
    assert run.experiment["passed"] == 1


@pytest.mark.slow
def test_internal_message_fields_are_not_sent(import_records, run_with_output):
    message = {"role": "user", "content": "q"}
    import_records("samples.jsonl", [{"input": [message | {"id": "m", "source": "input"}], "target": "a"}])

    run = run_with_output("a", "-t", "openai:m")

    assert run.requests[0].body["messages"] == [message]
