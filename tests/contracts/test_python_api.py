"""Public names, signatures and fields. Undocumented classes are reached through instances, never by name."""

import dataclasses
import inspect
import pkgutil
import typing
from importlib.metadata import distribution

import pytest

import evalpond
from contracts.snapshot import assert_matches_snapshot, collect_schema_keys
from evalpond import evaluators
from support.cli import invoke_cli

CALLABLE_NAMES = [
    *("evaluate", "aevaluate", "compare", "rescore", "resume", "run"),
    *("Example", "Output", "Score", "Usage", "Model", "Model.complete", "Model.acomplete"),
    *("Dataset.from_file", "Dataset.from_jsonl", "Dataset.from_records", "Dataset.from_sql"),
    *("Experiment.summary", "Experiment.to_json", "Run.summary", "Run.to_json", "Run.push"),
]


def describe_signature(function):
    """Map each parameter to its position and its default, where that is a literal."""
    descriptions = {}
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            descriptions[parameter.kind.description] = "optional"
            continue
        kind = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"position {index}"
        if parameter.default is parameter.empty:
            default = "required"
        elif isinstance(parameter.default, str | int | float | None):
            default = f"default {parameter.default!r}"
        else:
            default = "optional"
        descriptions[parameter.name] = f"{kind}, {default}"
    return descriptions


def list_variadic_keywords(function):
    """Return the keys of the `TypedDict` in the annotation `**keywords: Unpack[...]`."""
    parameters = inspect.signature(function).parameters.values()
    [annotation] = [
        parameter.annotation for parameter in parameters if parameter.kind is parameter.VAR_KEYWORD
    ]
    [typed_dict] = typing.get_args(annotation)
    return sorted(typed_dict.__optional_keys__)


def list_fields(instance):
    return sorted(field.name for field in dataclasses.fields(instance))


@pytest.fixture
def experiment():
    examples = [{"id": "a", "question": "a", "reference": "a"}]
    for _ in range(2):
        experiment = evalpond.evaluate(
            examples, lambda example: "a", [evaluators.exact()], name="a", quiet=True
        )
    return experiment


def test_package_exports_match_snapshot():
    assert_matches_snapshot("python_exports", [name for name in evalpond.__all__ if hasattr(evalpond, name)])


def test_public_signatures_match_snapshot():
    evalpond.Model.model_rebuild()  # Pydantic defers building the class, and its signature, until first use.
    signatures = {
        name: describe_signature(pkgutil.resolve_name(f"evalpond:{name}")) for name in CALLABLE_NAMES
    }
    assert_matches_snapshot("python_signatures", signatures)


def test_variadic_keywords_match_snapshot():
    names = ["evaluate", "aevaluate", "run", "resume", "rescore"]
    keywords = {name: list_variadic_keywords(getattr(evalpond, name)) for name in names}
    assert_matches_snapshot("python_keywords", keywords)


def test_evaluator_types_and_options_match_snapshot():
    schema = invoke_cli("schema").json
    type_names = [name[1:] for name in collect_schema_keys(schema, schema)["$.evaluators"]]
    options = {name: sorted(getattr(evaluators, name).model_fields) for name in type_names}
    assert_matches_snapshot("python_evaluator_options", options)


@pytest.mark.parametrize(
    ("type_name", "option"),
    [("contains", "value"), ("exact", "value"), ("regex", "value"), ("rubric", "criteria")],
)
def test_evaluator_positional_argument_sets_documented_option(type_name, option):
    evaluator_type = getattr(evaluators, type_name)
    assert evaluator_type("text") == evaluator_type(**{option: "text"})


def test_returned_object_fields_match_snapshot(experiment):
    [result] = experiment.results
    instances = {
        "ExperimentSummary": experiment,
        "RunSummary": experiment.run,
        "Comparison": experiment.run.comparisons[0],
        "Result": result,
        "Result.scores": result.scores["exact"],
        "Example": evalpond.Example(inputs={}),
        "Output": result.output,
        "Score": evalpond.Score(passed=True),
        "Usage": evalpond.Usage(),
    }
    assert_matches_snapshot("python_fields", {name: list_fields(value) for name, value in instances.items()})


def test_returned_objects_have_documented_members(experiment):
    assert experiment.pushed is False
    assert experiment.push_error is None
    assert experiment.results[0].why == ""


def test_invalid_argument_raises_bad_input():
    with pytest.raises(evalpond.BadInput):
        evalpond.run("missing.yaml")


@pytest.mark.parametrize(
    "import_path",
    [
        "evalpond.evaluators.custom:CustomEvaluator",
        "evalpond.cli:main",
        "evalpond.pytest_plugin:evalpond_run",
    ],
)
def test_documented_import_path_resolves(import_path):
    assert callable(pkgutil.resolve_name(import_path))


def test_distribution_entry_points_match_snapshot():
    entry_points = distribution("evalpond").entry_points
    assert_matches_snapshot(
        "entry_points", {f"{entry.group}:{entry.name}": entry.value for entry in entry_points}
    )


def test_pytest_plugin_registers_suites_option(pytestconfig):
    assert not pytestconfig.getini("evalpond_suites")
