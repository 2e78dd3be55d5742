"""The starter project that `evalpond init` writes."""

import json
from pathlib import Path

from evalpond.core.errors import BadInput
from evalpond.suites.json_schema import build_suite_schema

_SCHEMA_FILE_NAME = "suite.schema.json"
_TEMPLATES_DIRECTORY = Path(__file__).parent / "templates"


def write_starter_project(directory: Path) -> list[Path]:
    """Write a small working project to `directory`, and return its files.

    Raises:
        BadInput: One of the files exists, in which case none is written, or a write failed.
    """
    contents_by_file = {
        directory / template.name.removesuffix(".template"): template.read_bytes()
        for template in sorted(_TEMPLATES_DIRECTORY.glob("*.template"))
    }
    contents_by_file[directory / _SCHEMA_FILE_NAME] = (
        json.dumps(build_suite_schema(), indent=2).encode() + b"\n"
    )
    for file in contents_by_file:
        if file.exists():
            raise BadInput("this file exists already. Run `evalpond init` with a new directory.", file)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for file, content in contents_by_file.items():
            file.write_bytes(content)
    except OSError as error:
        raise BadInput(f"cannot be written: {error.strerror}. Choose another directory.", directory) from None
    return list(contents_by_file)
