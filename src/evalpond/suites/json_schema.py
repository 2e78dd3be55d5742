"""The JSON Schema of suite files for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from evalpond.core.settings import ConfigModel
from evalpond.datasets.mapping import ColumnMapping
from evalpond.evaluators.factory import EVALUATOR_REGISTRY
from evalpond.models.model import Model
from evalpond.models.prompt import MessageConfig
from evalpond.suites.suite import SuiteConfig
from evalpond.targets.combo import ComboSettings
from evalpond.targets.function import FunctionSettings
from evalpond.targets.recorded import RecordedSettings
from evalpond.targets.service.target import ServiceSettings

type JsonSchemaDict = dict[str, Any]

_TARGET_CONFIG_CLASSES: tuple[type[ConfigModel], ...] = (
    Model,
    FunctionSettings,
    ServiceSettings,
    ComboSettings,
    RecordedSettings,
)
_STRING_SCHEMA = {"type": "string"}
_IMPORT_PATH_SCHEMA = {"type": "string", "pattern": ":"}
_PROMPT_REFERENCE = {"$ref": "#/$defs/prompt"}
_EVALUATOR_REFERENCE = {"$ref": "#/$defs/evaluator"}


def build_suite_schema() -> JsonSchemaDict:
    """Build the JSON Schema of a suite file, including the keys that `SuiteConfig` types as `Any`."""
    config_classes: list[type[ConfigModel]] = [
        SuiteConfig,
        ColumnMapping,
        MessageConfig,
        *_TARGET_CONFIG_CLASSES,
        *EVALUATOR_REGISTRY.values(),
    ]
    references_by_class_and_mode, root_schema = models_json_schema(
        [(config_class, "validation") for config_class in config_classes],
        schema_generator=_SuiteSchemaGenerator,
    )
    references = {cls: reference for (cls, _), reference in references_by_class_and_mode.items()}
    definitions: dict[str, JsonSchemaDict] = root_schema["$defs"]

    def get_definition(config_class: type[ConfigModel]) -> JsonSchemaDict:
        return definitions[references[config_class]["$ref"].rpartition("/")[2]]

    for type_name, evaluator_class in EVALUATOR_REGISTRY.items():
        definition = get_definition(evaluator_class)
        definition["properties"] = {"type": {"const": type_name}, **definition["properties"]}
        definition["required"] = ["type", *definition.get("required", ())]
    definitions["evaluator"] = _build_union(
        {"enum": list(EVALUATOR_REGISTRY)},
        _IMPORT_PATH_SCHEMA,
        *(references[evaluator_class] for evaluator_class in EVALUATOR_REGISTRY.values()),
        {"type": "object", "properties": {"type": _IMPORT_PATH_SCHEMA}, "required": ["type"]},
    )
    message_schemas = (_STRING_SCHEMA, references[MessageConfig])
    definitions["prompt"] = _build_union(*message_schemas, _build_array(_build_union(*message_schemas)))
    get_definition(Model)["properties"]["prompt"] = _PROMPT_REFERENCE
    target_schema = _build_union(_STRING_SCHEMA, *(references[cls] for cls in _TARGET_CONFIG_CLASSES))
    targets_by_name_schema = {"type": "object", "additionalProperties": target_schema}
    suite_schema = definitions.pop(SuiteConfig.__name__)
    suite_schema["properties"] |= {
        "dataset": _build_union(_STRING_SCHEMA, references[ColumnMapping]),
        "examples": _build_array({}),
        "prompt": _PROMPT_REFERENCE,
        "evaluators": _build_union(_build_array(_EVALUATOR_REFERENCE), _EVALUATOR_REFERENCE),
        "targets": _build_union(targets_by_name_schema, _build_array(_STRING_SCHEMA), _STRING_SCHEMA),
    }
    return {
        "$schema": _SuiteSchemaGenerator.schema_dialect,
        **suite_schema,
        "title": "evalpond suite",
        "$defs": definitions,
    }


class _SuiteSchemaGenerator(GenerateJsonSchema):
    """Omits field titles, and forbids unknown keys as `ConfigModel` does."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaDict:
        return {}  # The option takes a value that only Python can pass, such as a class.

    def model_schema(self, schema: Any) -> JsonSchemaDict:
        return super().model_schema(schema) | {"additionalProperties": False}


def _build_union(*schemas: JsonSchemaDict) -> JsonSchemaDict:
    return {"anyOf": list(schemas)}


def _build_array(item_schema: JsonSchemaDict) -> JsonSchemaDict:
    return {"type": "array", "items": item_schema}
