import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from evalpond.core.summary import ExitCode
from evalpond.suites.catalog import BUILTIN_SUITES_DIRECTORY
from evalpond.suites.json_schema import build_suite_schema
from support.cli import invoke_cli
from support.requirements import REPOSITORY_ROOT

SUITE_FILES = sorted(
    [*BUILTIN_SUITES_DIRECTORY.glob("*.yaml"), *REPOSITORY_ROOT.glob("examples/*/suite.yaml")]
)


@pytest.fixture(scope="module")
def schema():
    return build_suite_schema()


def validate_suite_file(schema, file):
    Draft202012Validator(schema).validate(yaml.load(file.read_text("utf-8"), yaml.CSafeLoader))


def test_schema_is_valid_draft_2020_12(schema):
    Draft202012Validator.check_schema(schema)


def test_schema_command_prints_schema(schema):
    assert invoke_cli("schema").json == schema


def test_init_writes_schema(schema):
    assert invoke_cli("init").exit_code == ExitCode.OK
    assert json.loads(Path("suite.schema.json").read_text()) == schema


def test_schema_accepts_starter_suite(schema):
    invoke_cli("init")
    validate_suite_file(schema, Path("suite.yaml"))


@pytest.mark.parametrize("file", SUITE_FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_schema_accepts_bundled_suite(schema, file):
    validate_suite_file(schema, file)


@pytest.mark.parametrize(
    "config",
    [
        {"datset": "a.csv"},
        {"evaluators": ["exakt"]},
        {"evaluators": [{"type": "contains", "match": "some"}]},
        {"targets": {"a": {"model": "openai:m", "max_token": 5}}},
        {"gate": {"min_passrate": 1}},
    ],
)
def test_schema_rejects_invalid_suite(schema, config):
    assert not Draft202012Validator(schema).is_valid(config)
