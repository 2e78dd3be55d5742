from pathlib import Path

import pytest

from evalpond import BadInput, run
from support.cli import invoke_cli, make_echo_examples, write_suite


@pytest.fixture(params=["my-checks", "golden-set"])
def project_suite_name(request):
    """The name of a suite in the project's `suites` directory: a new name, or that of a built-in suite."""
    Path("outputs.jsonl").write_text('{"id": "e0", "output": "text 0"}')
    targets = {"recorded": {"outputs": "outputs.jsonl", "column": "output"}}
    write_suite("evalpond.yaml", suites=["checks"], targets=targets)
    write_suite(
        "checks/custom.yaml", name=request.param, examples=make_echo_examples(1), evaluators=["exact"]
    )
    return request.param


@pytest.fixture
def duplicate_suites():
    write_suite("a.yaml", name="same", dataset="x.csv")
    write_suite("suites/b.yaml", name="same", dataset="x.csv")


def test_list_shows_project_suite_instead_of_builtin(project_suite_name):
    entries = invoke_cli("list", "--suites", "--json").json
    assert [entry["source"] for entry in entries if entry["name"] == project_suite_name] == ["file"]


def test_run_by_name_uses_project_suite_instead_of_builtin(project_suite_name):
    [experiment] = invoke_cli("run", project_suite_name, "-t", "recorded", "--json").json["experiments"]
    assert experiment["suite"] == project_suite_name
    assert experiment["total"] == 1
    assert experiment["passed"] == 1


def test_run_with_ambiguous_name_raises_bad_input(duplicate_suites):
    with pytest.raises(BadInput, match="both named"):
        run("same")


def test_run_with_misspelled_name_suggests_closest(duplicate_suites):
    with pytest.raises(BadInput, match="Did you mean 'same'"):
        run("sane")


def test_run_with_name_too_long_for_file_raises_bad_input():
    with pytest.raises(BadInput, match="no suite file or suite named"):
        run("x" * 5000)
