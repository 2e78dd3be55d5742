"""The structure of the built-in suites, and running them by name."""

import json
from functools import cache
from pathlib import Path

import pytest

from evalpond.evaluators.factory import build_evaluators
from evalpond.suites.catalog import BUILTIN_SUITES_DIRECTORY
from evalpond.suites.suite import load_suite
from support.cli import invoke_cli, write_suite

ID_PREFIXES_BY_SUITE = {
    "codex-comparison": "codex",
    "coding-proficiency": "code",
    "golden-set": "gs",
    "instruction-following": "instr",
    "multilingual": "ml",
    "reasoning-logic": "reason",
    "safety-guardrails": "safe",
}

parametrize_suites = pytest.mark.parametrize("suite_name", ID_PREFIXES_BY_SUITE)


@cache
def load_examples(suite_name):
    return list(load_suite(BUILTIN_SUITES_DIRECTORY / f"{suite_name}.yaml").dataset)


def write_recorded_target(examples, label):
    """Record the "right" or "wrong" output of each example, and return the target's configuration."""
    lines = [json.dumps({"id": example.id, "output": example.metadata[label]}) for example in examples]
    Path(f"{label}.jsonl").write_text("\n".join(lines))
    return {"outputs": f"{label}.jsonl", "column": "output"}


@parametrize_suites
def test_suite_has_documented_example_count(suite_name):
    example_count = len(load_examples(suite_name))
    assert example_count == 10 if suite_name == "golden-set" else example_count >= 25


@parametrize_suites
def test_example_ids_are_sequential(suite_name):
    for number, example in enumerate(load_examples(suite_name), 1):
        assert example.id == f"{ID_PREFIXES_BY_SUITE[suite_name]}-{number:02}"


@parametrize_suites
def test_examples_have_unique_names(suite_name):
    names = [example.name for example in load_examples(suite_name)]
    assert all(names)
    assert len(set(names)) == len(names)


@parametrize_suites
def test_examples_have_tags(suite_name):
    assert all(example.tags for example in load_examples(suite_name))


@parametrize_suites
def test_examples_set_no_model_options(suite_name):
    for example in load_examples(suite_name):
        assert example.model is None
        assert example.max_tokens is None


@parametrize_suites
def test_evaluators_need_no_judge_or_code(suite_name):
    for example in load_examples(suite_name):
        # Without a suite directory, an evaluator that runs code is rejected.
        evaluators = build_evaluators(example.evaluators, suite_directory=None)
        assert not any(evaluator.get_models() for evaluator in evaluators)


@pytest.mark.slow
@parametrize_suites
def test_suite_runs_by_name_from_subdirectory(suite_name, monkeypatch):
    examples = load_examples(suite_name)
    targets = {label: write_recorded_target(examples, label) for label in ("right", "wrong")}
    write_suite("evalpond.yaml", targets=targets)
    Path("deep/inside").mkdir(parents=True)
    monkeypatch.chdir("deep/inside")

    experiments = invoke_cli("run", suite_name, "-t", "right", "-t", "wrong", "--json").json["experiments"]

    assert [experiment["suite"] for experiment in experiments] == [suite_name, suite_name]
    assert [experiment["passed"] for experiment in experiments] == [len(examples), 0]
    assert [experiment["failed"] for experiment in experiments] == [0, len(examples)]


def test_list_without_project_shows_builtin_suites():
    entries = invoke_cli("list", "--suites", "--json").json
    assert [entry["name"] for entry in entries] == list(ID_PREFIXES_BY_SUITE)
    assert {entry["source"] for entry in entries} == {"built-in"}


def test_list_as_table_shows_builtin_suite():
    assert "golden-set" in invoke_cli("list", "--suites").stdout


def test_list_with_name_shows_only_that_suite():
    entries = invoke_cli("list", "multilingual", "--suites", "--json").json
    assert [entry["name"] for entry in entries] == ["multilingual"]
