from pathlib import Path

import pytest

import evalpond
from evalpond import BadInput

MODEL_OPTIONS = 'model: "openai:m", base_url: "http://127.0.0.1:1/v1"'


def collect_errors(suite_text, dataset_text="question,expected\na,b\n"):
    Path("suite.yaml").write_text(suite_text)
    Path("cases.csv").write_text(dataset_text)
    with pytest.raises(BadInput) as exception_info:
        evalpond.run("suite.yaml")
    errors = [exception_info.value, *exception_info.value.additional_errors]
    assert str(exception_info.value).count("\n") == len(errors) - 1
    return errors


def get_locations(errors):
    return sorted((Path(error.file).name, error.line) for error in errors)


def test_suite_with_several_errors_reports_each_once_with_its_line():
    suite_text = f"""\
dataset: cases.csv
budgt: 5
prompt: "{{{{ question"
evaluators:
  - exakt
  - type: contains
    ignorecase: true
    match: some
  - {{type: judge, criteria: Right?, model: nobody}}
targets:
  a: {{{MODEL_OPTIONS}, max_token: 5}}
  b:
    model: "nowhere:m"
  c: {{function: "missing:answer"}}
gate:
  min_pass_rate: 90
  no_regresion: true
"""
    expected_lines = (2, 3, 5, 7, 8, 9, 11, 13, 14, 16, 17)
    assert get_locations(collect_errors(suite_text)) == [("suite.yaml", line) for line in expected_lines]


def test_dataset_errors_are_reported_with_suite_errors():
    suite_text = f"dataset: cases.csv\nevaluators: [exact]\ntargets: {{a: {{{MODEL_OPTIONS}}}}}\nbudget: -1\n"
    errors = collect_errors(suite_text, "question,expected\na,\nb,c\nd,\n")
    assert get_locations(errors) == [("cases.csv", 2), ("cases.csv", 4), ("suite.yaml", 4)]


@pytest.mark.parametrize("keys", ["datset: cases.csv\nprompt: x", "promt: '{{ a }}'\ndataset: cases.csv"])
def test_error_caused_by_misspelled_key_is_omitted(keys):
    suite_text = f"{keys}\nevaluators: [exact]\ntargets: {{a: {{{MODEL_OPTIONS}}}}}\n"
    assert get_locations(collect_errors(suite_text, "a,b,expected\n1,2,3\n")) == [("suite.yaml", 1)]


def test_error_shared_by_targets_is_reported_for_one_target_on_three_examples():
    targets = f"{{a: {{{MODEL_OPTIONS}}}, b: {{{MODEL_OPTIONS}}}}}"
    suite_text = f"dataset: cases.csv\nprompt: '{{{{ missing }}}}'\ntargets: {targets}\n"

    errors = collect_errors(suite_text, "question\na\nb\nc\nd\n")

    assert get_locations(errors) == [("cases.csv", line) for line in (2, 3, 4)]
    assert all(error.message.startswith("target a: ") for error in errors)


def test_additional_evaluator_error_names_its_position():
    errors = collect_errors("dataset: cases.csv\nevaluators: [exakt, exact, contans]\n")
    assert [error.message.partition(":")[0] for error in errors] == ["evaluator 1", "evaluator 3"]


def test_example_error_of_second_evaluator_is_reported_once():
    suite_text = f"dataset: cases.csv\nevaluators: [json, exact]\ntargets: {{a: {{{MODEL_OPTIONS}}}}}\n"
    assert get_locations(collect_errors(suite_text, "question,expected\na,\nb,c\n")) == [("cases.csv", 2)]
