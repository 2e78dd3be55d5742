"""Imports an OmniRoute suite, from its saved form or from a response of its API.

It preserves OmniRoute's semantics: JavaScript regular expressions, untrimmed values and the default model.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalpond.core.errors import BadInput
from evalpond.core.types import Example
from evalpond.importers.converted_suite import (
    ConvertedSuite,
    UnsupportedFeatureError,
    coerce_to_list,
    get_first_record,
    require_mapping,
)
from evalpond.importers.js_regex import translate_js_regex
from evalpond.models.config import SUITE_DEFAULT
from evalpond.suites.project import OMNIROUTE_DEFAULT_MODEL, Project, resolve_model_name
from evalpond.suites.saved_models import SavedCase, get_error_message


def matches_format(content: Any) -> bool:
    return isinstance(content, dict) and "input" in get_first_record(_unwrap_response(content).get("cases"))


def convert_suite(content: Any, file: Path) -> ConvertedSuite:
    raw_suite = _unwrap_response(require_mapping(content, "an OmniRoute suite"))
    project = Project.find()
    default_model = project.settings.default_model or OMNIROUTE_DEFAULT_MODEL
    suite = ConvertedSuite(
        str(raw_suite.get("name") or file.stem),
        settings={"description": raw_suite.get("description"), "targets": {"own": {"model": SUITE_DEFAULT}}},
    )
    for number, raw_case in enumerate(coerce_to_list(raw_suite.get("cases")), 1):
        location = f"case {number}"
        example = _convert_case(
            {"id": f"case-{number}"} | require_mapping(raw_case, location), location, suite
        )
        model = resolve_model_name(project, example.model or default_model)
        suite.examples.append(replace(example, model=model))
    return suite


def _unwrap_response(content: dict[str, Any]) -> dict[str, Any]:
    """Return the `suite` of an API response, or `content` itself if it is not one."""
    raw_suite = content.get("suite")
    return raw_suite if isinstance(raw_suite, dict) else content


def _convert_case(case: dict[str, Any], location: str, suite: ConvertedSuite) -> Example:
    """Convert `case`, with a `todo` evaluator if its `expected` is unsupported."""
    expected = require_mapping(case.get("expected"), f"{location}'s `expected`")
    strategy = expected.get("strategy")
    try:
        if strategy == "regex" and isinstance(expected.get("value"), str):
            expected = expected | {"value": translate_js_regex(expected["value"])}
        example = _parse_case(case | {"expected": expected or None})
        if strategy in ("contains", "regex"):
            example.evaluators[0]["value"] = expected["value"]  # `SavedCase` trims "def " to "def".
        elif strategy == "exact":
            suite.add_note("exact: whitespace around the output is ignored.")
        return example
    except UnsupportedFeatureError as error:
        todo_evaluator = suite.create_todo_evaluator(location, "expected", str(error))
    try:
        return _parse_case(case | {"expected": None, "evaluators": [todo_evaluator]})
    except UnsupportedFeatureError as error:
        raise BadInput(f"in {location}, {error}. Correct it.") from None


def _parse_case(case: dict[str, Any]) -> Example:
    try:
        return SavedCase.model_validate(case).to_example()
    except ValidationError as error:
        details = error.errors()[0]
        key_path = ".".join(map(str, details["loc"])) or "expected"
        raise UnsupportedFeatureError(f"{key_path}: {get_error_message(details).rstrip('.')}") from None
