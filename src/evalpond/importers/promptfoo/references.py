"""Resolves promptfoo's `file://` references to text and data, and its `$ref` pointers within one file."""

import glob
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from evalpond.core.errors import BadInput
from evalpond.core.files import read_text
from evalpond.core.yaml_loader import MAX_ALIASED_VALUES
from evalpond.importers.converted_suite import DOCUMENT_SUFFIXES, UnsupportedFeatureError, read_document

FILE_SCHEME = "file://"
CODE_SUFFIXES = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts", ".py", ".go", ".rb", ".sh")
_MEDIA_SUFFIXES = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".svg", ".mp3", ".wav", ".mp4")


def is_file_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith((FILE_SCHEME, "package:"))


def find_referenced_files(reference: str, base_directory: Path) -> list[Path]:
    """Return the files that `reference`, a path or a glob pattern relative to `base_directory`, matches.

    Raises:
        UnsupportedFeatureError: It refers to code, media, a URL, or a file that may hold secrets.
        BadInput: It matches no file.
    """
    path = reference.removeprefix(FILE_SCHEME)
    if reference.startswith("package:") or any(part.endswith(CODE_SUFFIXES) for part in path.split(":")):
        raise UnsupportedFeatureError(f"{path} is code, which an import never runs")
    if "://" in path:
        raise UnsupportedFeatureError(
            f"it is fetched from {path.partition('://')[0]}://. Save it as a file, and import again"
        )
    find_matches = partial(glob.glob, root_dir=base_directory, recursive=True)
    matches = find_matches(path) or find_matches(glob.escape(path))
    files = [base_directory / match for match in sorted(matches) if (base_directory / match).is_file()]
    if not files:
        raise BadInput(
            f"it names {path!r:.200}, and there is no such file in {base_directory}. Correct the path."
        )
    for file in files:
        if file.suffix.lower() in (*CODE_SUFFIXES, *_MEDIA_SUFFIXES):
            raise UnsupportedFeatureError(f"{file.name} is code or media, and only text is carried over")
        if file.name.startswith(".") or file.suffix == ".env":
            raise UnsupportedFeatureError(f"{file.name} may hold keys, so it is not copied")
    return files


def resolve_file_references(value: Any, base_directory: Path) -> Any:
    """Return `value` with each file reference replaced by the file's content, or a list for several files."""
    if isinstance(value, dict):
        return {key: resolve_file_references(item, base_directory) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve_file_references(item, base_directory) for item in value]
    if not is_file_reference(value):
        return value
    contents = [
        read_document(file) if file.suffix in DOCUMENT_SUFFIXES else read_text(file)
        for file in find_referenced_files(value, base_directory)
    ]
    return contents[0] if len(contents) == 1 else contents


def resolve_json_pointers(document: Any) -> Any:
    """Return `document` with pointers such as `$ref: '#/assertionTemplates/polite'` replaced by their values.

    A pointer that does not resolve is kept, because it may belong to a JSON Schema.
    """
    copy_counter = count()

    def resolve_value(value: Any, is_copy: bool) -> Any:
        if is_copy and next(copy_counter) > MAX_ALIASED_VALUES:
            raise BadInput(f"`$ref` repeats over {MAX_ALIASED_VALUES:,} values. Use fewer.")
        if isinstance(value, list):
            return [resolve_value(item, is_copy) for item in value]
        if not isinstance(value, dict):
            return value
        mapping = {key: resolve_value(item, is_copy) for key, item in value.items()}
        if (referenced_value := _lookup_pointer(document, mapping.get("$ref"))) is None:
            return mapping
        del mapping["$ref"]
        referenced_value = resolve_value(referenced_value, is_copy=True)
        return referenced_value | mapping if isinstance(referenced_value, dict) else referenced_value

    return resolve_value(document, is_copy=False)


def _lookup_pointer(document: Any, pointer: Any) -> Any:
    """Return the value at `pointer`, or None if it is not a pointer into `document`."""
    if not (isinstance(pointer, str) and pointer.startswith("#/")):
        return None
    value = document
    try:
        for segment in pointer[2:].split("/"):
            value = value[int(segment) if isinstance(value, list) else segment]
    except LookupError, TypeError, ValueError:
        return None
    return value
