"""Converts the `value` of a promptfoo assertion to the options of its evaluator."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalpond.core.serialization import to_text
from evalpond.core.yaml_loader import coerce_unquoted_scalars, parse_yaml
from evalpond.importers.converted_suite import EvaluatorConfig, UnsupportedFeatureError, coerce_to_list
from evalpond.importers.js_regex import translate_js_regex
from evalpond.importers.promptfoo.assertion_types import AssertionMapping
from evalpond.importers.promptfoo.nunjucks import to_js_string

_DRAFT_7_URI = "http://json-schema.org/draft-07/schema#"
# An item of a comma-separated list. Group 1 is a quoted item, and group 2 an unquoted one.
_LIST_ITEM_PATTERN = re.compile(r'\s*"((?:""|\\.|[^"\\])*+)"\s*(?=,|\Z)|([^,]+)', re.DOTALL)


def build_evaluator_options(mapping: AssertionMapping, value: Any) -> EvaluatorConfig:
    """Return the options for `value`. They include a `type` if the mapped evaluator cannot take the value."""
    if mapping.value_kind in ("none", "reference") or (mapping.value_kind == "schema" and not value):
        return mapping.options
    if value is None:
        raise UnsupportedFeatureError("it has no value")
    match mapping.value_kind:
        case "equality" if isinstance(value, dict | list):
            return {"type": "json", "schema": {"const": value}}
        case "equality" | "prefix" | "word_count" | "regex":
            return {"value": _build_pattern(mapping.value_kind, value)}
        case "schema":
            return {"schema": _convert_json_schema(value)} | mapping.options
        case "criteria":
            criteria = "\n".join(map(to_text, coerce_to_list(value)))
            return {"criteria": criteria} | ({"template": False} if "{" in criteria else {})
        case "list":
            values = _split_list(value) if isinstance(value, str) else coerce_to_list(value)
        case "texts":
            values = coerce_to_list(value)
        case _:
            values = [value]
    return _build_text_options(list(map(_require_text, values)), mapping)


def find_schema_formats(schema: Any) -> list[str]:
    """Return the values of `format` in a JSON Schema. promptfoo validates them, and `json` does not."""
    return sorted(
        {node["format"] for node in _iter_schema_nodes(schema) if isinstance(node.get("format"), str)}
    )


def _build_pattern(value_kind: str, value: Any) -> str:
    match value_kind:
        case "equality":
            return rf"\A{_escape_regex(to_js_string(value))}\Z"
        case "prefix":
            return rf"\A{_escape_regex(_require_text(value))}"
        case "word_count":
            return _build_word_count_pattern(value)
    return translate_js_regex(to_js_string(value))


def _build_word_count_pattern(value: Any) -> str:
    """Count whitespace-separated tokens as promptfoo does. The `length` evaluator would skip a lone dash."""
    bounds = [value.get("min", 0), value.get("max")] if isinstance(value, dict) else [value]
    quantifier = ",".join(map(to_js_string, bounds))
    if not re.fullmatch(r"\d+(,\d*)?", quantifier):
        raise UnsupportedFeatureError("its value should be a count, or `min` and `max`")
    return rf"\A\s*(?:\S++\s*){{{quantifier}}}\Z"


def _build_text_options(texts: list[str], mapping: AssertionMapping) -> EvaluatorConfig:
    options = mapping.options
    if mapping.evaluator_type == "contains" and not all(map(str.strip, texts)):
        # `contains` rejects a blank value, such as a line break, and `regex` does not.
        flags = "(?si)" if options.get("ignore_case", True) else "(?s)"
        lookaheads = [f"(?=.*{_escape_regex(text)})" for text in texts]
        pattern = f"(?:{'|'.join(lookaheads)})" if options.get("match") == "any" else "".join(lookaheads)
        return {"type": "regex", "value": rf"{flags}\A{pattern}"}
    if mapping.evaluator_type == "rouge" and not texts[0].isascii():
        options = options | {"tokenize": "words"}
    return {"value": texts[0] if len(texts) == 1 else texts} | options


def _require_text(value: Any) -> str:
    if isinstance(value, dict | list) or not to_js_string(value):
        raise UnsupportedFeatureError("its value is empty, or is not text")
    return to_js_string(value)


def _escape_regex(text: str) -> str:
    """Escape the metacharacters of `text`. `re.escape` would also escape each space."""
    return re.sub(r"[\\.^$*+?()[\]{}|]", r"\\\g<0>", text)


def _split_list(text: str) -> list[str]:
    return [
        re.sub(r'\\(["\\])|"(")', r"\1\2", quoted_item) or unquoted_item.strip()
        for quoted_item, unquoted_item in _LIST_ITEM_PATTERN.findall(text)
        if quoted_item or unquoted_item.strip()
    ]


def _convert_json_schema(value: Any) -> dict[str, Any]:
    """Convert a JSON Schema from the dialect of promptfoo's validator: draft 7, with `nullable`."""
    schema = coerce_unquoted_scalars(parse_yaml(value, Path()) if isinstance(value, str) else value)
    if not isinstance(schema, dict):
        raise UnsupportedFeatureError("its value is not a JSON Schema")
    for node in list(_iter_schema_nodes(schema)):
        if node.get("nullable") is True and "null" not in coerce_to_list(node.get("type", "null")):
            node["type"] = [*coerce_to_list(node["type"]), "null"]
        if "dependencies" in node or isinstance(node.get("items"), list):
            schema.setdefault("$schema", _DRAFT_7_URI)
    return schema


def _iter_schema_nodes(value: Any) -> Iterator[dict[str, Any]]:
    """Yield every mapping in `value`, except those under `const`, which are data."""
    if isinstance(value, dict):
        yield value
        value = [child for key, child in value.items() if key != "const"]
    for child in value if isinstance(value, list) else ():
        yield from _iter_schema_nodes(child)
