"""Compare values with `snapshots/*.yaml`. An addition passes, and a removal or a change fails.

Mappings may gain keys, lists may gain items in any order, and scalars must be equal. A value that must
not gain anything, such as the input of a hash, is therefore stored as a JSON string.

`RECORD_CONTRACTS=1 pytest tests/contracts` records additions. It never overwrites a value that differs.
"""

import json
import os
import re
from pathlib import Path

import yaml

SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshots"
UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def load_snapshot(name):
    return yaml.load((SNAPSHOT_DIRECTORY / f"{name}.yaml").read_text("utf-8"), yaml.CSafeLoader)


def assert_matches_snapshot(name, actual):
    path = SNAPSHOT_DIRECTORY / f"{name}.yaml"
    is_recording = os.environ.get("RECORD_CONTRACTS") == "1"
    if path.exists() or not is_recording:
        differences = list(find_differences(load_snapshot(name), actual, name))
        assert not differences, "\n".join(differences)
    if is_recording:
        text = yaml.dump(actual, Dumper=SnapshotDumper, allow_unicode=True, width=110)
        path.write_text(text, "utf-8")


def find_differences(expected, actual, path):
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key in actual:
                yield from find_differences(value, actual[key], f"{path}/{key}")
            else:
                yield f"{path}: key {key!r} was removed"
    elif isinstance(expected, list) and isinstance(actual, list):
        yield from (f"{path}: item {item!r} was removed" for item in expected if item not in actual)
    elif expected != actual:
        yield f"{path}: expected {expected!r}, got {actual!r}"


class SnapshotDumper(yaml.SafeDumper):
    """A dumper that writes lists inline and multi-line strings as literal blocks."""

    def ignore_aliases(self, data):
        return True

    def represent_sequence(self, tag, sequence, flow_style=None):
        return super().represent_sequence(tag, sequence, flow_style=True)

    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def to_compact_json(value):
    """Serialize `value` and preserve its key order, on which hashes depend."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def collect_keys(document):
    """Map the path of each object in a JSON `document` to its keys. List items share one path."""
    keys_by_path = {}

    def visit_value(value, path):
        if isinstance(value, list):
            for item in value:
                visit_value(item, path)
        elif isinstance(value, dict):
            for key, item in value.items():
                normalized_key = UUID_PATTERN.sub("UUID", key)
                keys_by_path.setdefault(path, set()).add(normalized_key)
                visit_value(item, f"{path}.{normalized_key}")

    visit_value(document, "$")
    return {path: sorted(keys) for path, keys in keys_by_path.items()}


def collect_schema_keys(schema, document):
    """Map each path in a JSON Schema to its property names and enum values, following `$ref`s.

    An alternative of a union is labelled by its `type` constant or first required key, never its class name.
    """
    names_by_path = {}

    def visit_schema(node, path, references=(), is_alternative=False):
        if not isinstance(node, dict):
            return
        if reference := node.get("$ref"):
            if reference not in references:
                definition = document
                for segment in reference.split("/")[1:]:
                    definition = definition[segment]
                visit_schema(definition, path, (*references, reference), is_alternative)
            return
        properties = node.get("properties", {})
        if is_alternative and properties and node.get("required"):
            path += f"<{properties.get('type', {}).get('const', node['required'][0])}>"
        constants = [node["const"]] if "const" in node and not path.endswith(">.type") else []
        for name in [*properties, *(f"={value}" for value in node.get("enum", constants))]:
            names_by_path.setdefault(path, set()).add(name)
        for name, child in properties.items():
            visit_schema(child, f"{path}.{name}", references)
        visit_schema(node.get("items"), path, references, is_alternative)
        visit_schema(node.get("additionalProperties"), f"{path}.*", references)
        alternatives = [item for item in node.get("anyOf", node.get("oneOf", ())) if item != {"type": "null"}]
        for alternative in alternatives:
            visit_schema(alternative, path, references, len(alternatives) > 1)

    visit_schema(schema, "$")
    return {path: sorted(names) for path, names in names_by_path.items()}
