"""Readers for JSON, JSON Lines and YAML, which find a document's records and convert each to a row.

Users save JSON and JSON Lines under each other's extension, so both readers accept both.
"""

import re
from collections.abc import Iterator
from json import JSONDecodeError
from typing import Any, TextIO

from evalpond.core.errors import BadInput, format_suggestion
from evalpond.core.files import open_text, read_text
from evalpond.core.yaml_loader import parse_yaml
from evalpond.datasets.columns import (
    REFERENCE_COLUMNS,
    DatasetRow,
    NumberedRows,
    get_column_value,
    normalize_column_name,
    resolve_column_path,
)
from evalpond.datasets.readers.base import (
    MAX_YAML_BYTES,
    NumberedRecords,
    SourceFile,
    build_json_syntax_error,
    decode_json_value,
    iter_bounded_lines,
)
from evalpond.datasets.readers.json_cursor import JsonCursor

_PEEK_CHARACTERS = 1000
_INDEX_IN_PATH = re.compile(r"\.-?\d")


def read_jsonl(source: SourceFile) -> NumberedRows:
    with open_text(source.path, source.options.encoding) as stream:
        while (first_line := stream.readline(_PEEK_CHARACTERS)).isspace():
            pass
        stream.seek(0)
        if first_line and _is_document_start(first_line.strip(), source):
            records = _iter_document_records(stream, source, is_object_a_row=not source.options.records)
        else:
            records = _iter_line_records(stream)
        for line, record in records:
            yield line, _convert_record_to_row(record, source, line)


def read_json(source: SourceFile) -> NumberedRows:
    with open_text(source.path, source.options.encoding) as stream:
        for line, record in _iter_document_records(stream, source, is_object_a_row=False):
            yield line, _convert_record_to_row(record, source, line)


def read_yaml(source: SourceFile) -> NumberedRows:
    records = parse_yaml(read_text(source.path, source.options.encoding, MAX_YAML_BYTES), source.path)
    if records is None:
        return
    for key in _find_records_path(records, source):
        records = records[key]
    for line, record in zip(records.lines, records, strict=True):
        yield line, _convert_record_to_row(record, source, line)


def _is_document_start(first_line: str, source: SourceFile) -> bool:
    """Return whether a JSON Lines file is really a JSON document, whose values may span lines."""
    return (
        bool(source.options.records)
        or first_line == "{"
        or (first_line[0] == "[" and not source.options.columns)
    )


def _iter_line_records(stream: TextIO) -> NumberedRecords:
    for line, text in enumerate(iter_bounded_lines(stream), 1):
        try:
            if not text.isspace():
                yield line, decode_json_value(text)
        except JSONDecodeError as error:
            raise build_json_syntax_error(error.msg, error.colno, line) from None
        except BadInput as error:
            raise BadInput(error.message, line=line) from None


def _iter_document_records(stream: TextIO, source: SourceFile, is_object_a_row: bool) -> NumberedRecords:
    """Yield the items of the document's list of records, or else each of its top-level values."""
    cursor = JsonCursor(stream)
    if cursor.peek() == "[":
        yield from cursor.iter_items()
        if cursor.peek():
            raise cursor.build_syntax_error("Extra data after the list")
        return
    if cursor.peek() and not is_object_a_row:
        # The first pass finds the list without keeping its records.
        has_index = bool(_INDEX_IN_PATH.search(source.options.records or ""))
        outline = cursor.read_outline(keep_list_items=has_index)
        is_single_value = not cursor.peek()
        stream.seek(0)
        cursor = JsonCursor(stream)
        if is_single_value:
            for key in _find_records_path(outline, source):
                cursor.skip_to(key)
            yield from cursor.iter_items()
            return
    while cursor.peek():
        yield cursor.get_line(), cursor.read_value()


def _find_records_path(document: Any, source: SourceFile) -> list[Any]:
    """Return the keys and indexes that lead to the document's list of records."""
    if isinstance(document, list):
        return []
    if not isinstance(document, dict):
        raise BadInput("holds one value, not a list of records. Write a list with one object per row.")
    list_paths = list(_iter_list_paths(document, require_objects=not source.options.columns))
    list_names = [".".join(keys) for keys in list_paths]
    if records_name := source.options.records:
        try:
            if isinstance(get_column_value(document, records_name), list):
                return resolve_column_path(document, records_name)
        except KeyError:
            pass
        hint = format_suggestion(records_name, list_names)
        raise BadInput(f"`records` names {records_name!r}, which is not a list. {hint}")
    if any(normalize_column_name(key) in REFERENCE_COLUMNS for key in document):
        raise BadInput(
            "holds what looks like one record. Put it in a list, or name its list with the key `records`."
        )
    if len(list_paths) > 1:
        raise BadInput(f"holds several lists: {', '.join(list_names)}. Choose one with the key `records`.")
    if not list_paths:
        raise BadInput("holds no list of records. Write a list with one object per row.")
    return list_paths[0]


def _iter_list_paths(document: dict[str, Any], require_objects: bool) -> Iterator[list[str]]:
    for key, value in document.items():
        if isinstance(value, list) and (not require_objects or any(isinstance(item, dict) for item in value)):
            yield [key]
        elif isinstance(value, dict):
            yield from ([key, *keys] for keys in _iter_list_paths(value, require_objects))


def _convert_record_to_row(record: Any, source: SourceFile, line: int) -> DatasetRow:
    if isinstance(record, dict):
        return record
    if names := source.options.columns:
        cells = record if isinstance(record, list) else [record]
        if len(cells) == len(names):
            return dict(zip(names, cells, strict=True))
        raise BadInput(
            f"this row has {len(cells)} values, but `columns` names {len(names)}. "
            "Give each row one value per column.",
            line=line,
        )
    raise BadInput(
        f"this row is {record!r:.60}, not an object. Give each value a key, or name them with `columns`.",
        line=line,
    )
