"""Stored names that no fast, documented interface shows. These tests read internal classes or the source."""

import dataclasses
from pathlib import Path

import evalpond
from contracts.snapshot import assert_matches_snapshot, load_snapshot
from evalpond.engine.planning.options import RunOptions
from evalpond.server.state import ServiceInfo


def test_manifest_option_keys_match_snapshot():
    assert_matches_snapshot("manifest_option_keys", sorted(RunOptions.model_fields))


def test_up_file_fields_match_snapshot():
    assert_matches_snapshot("up_file_keys", [field.name for field in dataclasses.fields(ServiceInfo)])


def test_frozen_strings_occur_in_package_source():
    paths = Path(evalpond.__file__).parent.rglob("*.py", recurse_symlinks=True)
    source = "\n".join(path.read_text("utf-8") for path in paths)
    frozen_strings = [text for texts in load_snapshot("frozen_strings").values() for text in texts]
    assert [text for text in frozen_strings if text not in source] == []
