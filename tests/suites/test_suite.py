from pathlib import Path

import pytest

from evalpond import BadInput, run
from evalpond.core.summary import ExitCode
from support.cli import invoke_cli, make_echo_examples, make_model_config, query_rows, write_suite
from support.endpoint import FakeEndpoint

VALID_SUITE = {
    "dataset": "cases.csv",
    "prompt": '"{{ question }}"',
    "evaluators": "[contains]",
    "targets": "{a: {model: 'openai:m', base_url: 'URL'}}",
}


@pytest.fixture
def endpoint():
    Path("cases.csv").write_text("question,expected\na,a\n")
    with FakeEndpoint() as endpoint:
        yield endpoint


def run_invalid_suite(endpoint, **overrides):
    """Run `VALID_SUITE` with `overrides`, assert that it fails before any request, and return stderr."""
    text = "".join(f"{key}: {value}\n" for key, value in (VALID_SUITE | overrides).items())
    Path("suite.yaml").write_text(text.replace("URL", endpoint.url))
    result = invoke_cli("run", "suite.yaml")
    assert result.exit_code == ExitCode.BAD_INPUT
    assert result.stdout == ""
    assert endpoint.requests == []
    assert not list(Path().glob(".evalpond/manifests/*"))
    return result.stderr


@pytest.mark.parametrize(
    ("overrides", "line", "expected_message"),
    [
        ({"evaluator": "[exact]"}, 5, "'evaluators'"),
        ({"dataset": "case.csv"}, 1, "case.csv"),
        ({"dataset": "~no-such-user/cases.csv"}, 1, "cases.csv"),
        ({"dataset": "x" * 300}, 1, "xxx"),
        ({"dataset": "7"}, 1, "mapping"),
        ({"dataset": "\n  path: cases.csv\n  refrence: expected"}, 3, "'reference'"),
        ({"examples": "[{question: a}]"}, 5, "Give one"),
        ({"prompt": "{{ question }}"}, 2, "Quote"),
        ({"prompt": '"{{ question"'}, 2, "template"),
        ({"prompt": "{file: missing.txt}"}, None, "missing.txt"),
        ({"evaluators": "\n  - exact\n  - exakt"}, 5, "'exact'"),
        ({"evaluators": "\n  - type: regex\n    value: '('"}, None, "("),
        ({"evaluators": "\n  - exact\n  - {type: judge, criteria: Good}"}, 5, "judge:"),
        ({"targets": "\n  a:\n    model: openai:m\n    base_url: URL\n    max_token: 5"}, 8, "'max_tokens'"),
        ({"targets": "\n  a: {function: 'missing:answer'}"}, 5, "missing"),
        ({"targets": "\n  a:"}, 5, "not a target"),
        ({"targets": "[{model: 'openai:m'}]"}, 4, "name"),
        ({"gate": "\n  min_pass_rate: 90"}, 6, "0.9"),
        ({"gate": "\n  min_pass_rate: 90%"}, 6, "number"),
        ({"gate": "0.9"}, 5, "mapping"),
        ({"name": "a\nname: b"}, 6, "twice"),
    ],
)
def test_invalid_suite_reports_line_with_hint(endpoint, overrides, line, expected_message):
    stderr = run_invalid_suite(endpoint, **overrides)
    assert expected_message in stderr
    assert line is None or f"suite.yaml, line {line}:" in stderr


@pytest.mark.parametrize(
    ("dataset_text", "overrides", "expected_message"),
    [
        ("question,expected\n", {}, "cases.csv"),
        ("question,expected\na,a\nb,\n", {}, "cases.csv, line 3"),
        ("question,expected\na,a\nb,b\nc,c,c\n", {}, "cases.csv, line 4"),
        ("question,golden\na,a\n", {"dataset": "{path: cases.csv, reference: gold}"}, "'golden'"),
        ("question,expected\na,a\n", {"prompt": '"{{ questoin }}"'}, "'question'"),
        ("question,expected\na,a\n", {"prompt": '"{{ expected }}"'}, "not an input"),
    ],
)
def test_invalid_example_is_reported_before_any_request(endpoint, dataset_text, overrides, expected_message):
    Path("cases.csv").write_text(dataset_text)
    assert expected_message in run_invalid_suite(endpoint, **overrides)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("target: {}", "evalpond.yaml, line 1: unknown key 'target'. Did you mean 'targets'?"),
        ("limits:\n  concurrency: 0", "evalpond.yaml, line 2"),
        ("- a", "mapping"),
        ("suites: checks", "list"),
    ],
)
def test_invalid_project_file_is_reported_before_any_request(endpoint, text, expected_message):
    Path("evalpond.yaml").write_text(text)
    assert expected_message in run_invalid_suite(endpoint)


@pytest.mark.slow
def test_suites_with_same_file_names_use_their_own_directory():
    for directory in ("one", "two"):
        targets = {"a": {"function": "local_agent:respond"}}
        write_suite(f"{directory}/{directory}.yaml", dataset="cases.csv", evaluators="exact", targets=targets)
        Path(directory, "cases.csv").write_text(f"question,expected\n?,{directory}\n")
        Path(directory, "local_agent.py").write_text(f"def respond(example): return {directory!r}")

    for directory in ("one", "two", "one"):
        assert run(f"{directory}/{directory}.yaml").experiments[0].passed == 1


def test_module_shadowed_by_standard_library_raises_bad_input():
    Path("json.py").write_text("def dumps(example): return 'local'")
    with pytest.raises(BadInput, match="Rename"):
        run(write_suite(examples=make_echo_examples(1), targets={"a": {"function": "json:dumps"}}))


def test_unquoted_scalars_keep_their_spelling(endpoint):
    Path("suite.yaml").write_text(
        "name: 1.10\nexamples: [{input: no, reference: no}]\nevaluators: exact\n"
        f"gate:\ntargets:\n  4.0: {make_model_config(endpoint)}"
    )
    assert invoke_cli("run", "1.10").exit_code == ExitCode.OK
    assert query_rows("SELECT suite, target, passed FROM experiments") == [
        {"suite": "1.10", "target": "4.0", "passed": 1}
    ]
