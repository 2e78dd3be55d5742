from pathlib import Path

import pytest

from evalpond import evaluators as ev
from evalpond.core.errors import BadInput
from evalpond.evaluators.builtin import json_schema
from evalpond.evaluators.factory import build_evaluators
from support.endpoint import FakeEndpoint


@pytest.fixture
def schema_file_name():
    schema_text = '{"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"maximum": 1e3}}}'
    Path("schema.json").write_text(schema_text)
    return "schema.json"


def test_schema_file_passes_conforming_output(score, schema_file_name):
    assert score(ev.json(schema_file_name, allow_fence=True), 'Here:\n```json\n{"n": 5}\n```').passed


def test_schema_violation_reason_starts_with_json_path(score, schema_file_name):
    assert score(ev.json(schema_file_name), '{"n": 5000}').reason.startswith("$.n: 5000 is greater")


def test_describe_includes_contents_of_schema_file(schema_file_name):
    [evaluator] = build_evaluators([ev.json(schema_file_name)], Path.cwd())
    assert "$defs" in evaluator.describe()["schema"]


def test_schema_with_remote_reference_is_rejected_without_request(score):
    with FakeEndpoint(lambda request: {}) as endpoint, pytest.raises(BadInput, match="never fetched"):
        score(ev.json({"items": {"$ref": f"{endpoint.url}/schema.json"}}), "[1]")
    assert not endpoint.requests


def test_schema_with_exponential_references_times_out(score, monkeypatch):
    monkeypatch.setattr(json_schema, "REGEX_TIMEOUT_SECONDS", 0.05)
    definitions = {f"s{depth}": {"allOf": [{"$ref": f"#/$defs/s{depth + 1}"}] * 2} for depth in range(40)}
    schema = {"$ref": "#/$defs/s0", "$defs": definitions | {"s40": {}}}
    assert "timed out" in score(ev.json(schema), "1").error
