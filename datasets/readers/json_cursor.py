"""A cursor over a JSON document that keeps one record in memory, and knows the record's line.

The standard library's decoder parses each record. ijson is not used: it rejects the `NaN` that `json.dump`
writes, its C backend crashes on an integer of over 4,300 digits, and its Python backend is slower than this.
"""

import re
from collections.abc import Iterator
from json import JSONDecodeError
from typing import Any, TextIO

from evalpond.core.errors import BadInput
from evalpond.core.yaml_loader import MAX_NESTING_DEPTH
from evalpond.datasets.readers.base import (
    MAX_COLUMNS,
    MAX_ROW_CHARACTERS,
    NESTING_TOO_DEEP_MESSAGE,
    ROW_TOO_LONG_MESSAGE,
    NumberedRecords,
    build_json_syntax_error,
    decode_json_prefix,
    format_duplicate_key_message,
)

_CHUNK_CHARACTERS = 1 << 18
# Within this distance of the buffer's end, a number, an escape or a word such as -Infinity may be truncated.
_MAX_TOKEN_LENGTH = 12
_NON_WHITESPACE = re.compile(r"\S")


class JsonCursor:
    """A position in a JSON text stream. Invalid syntax and oversized rows raise `BadInput`."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._buffer = ""
        self._offset = 0
        # `_line` is the line at `_counted_offset`, and starts at `_line_start_offset`.
        self._line = 1
        self._counted_offset = 0
        self._line_start_offset = 0

    def peek(self) -> str:
        """Skip whitespace, and return the next character, or "" at the end of the stream."""
        while not (match := _NON_WHITESPACE.search(self._buffer, self._offset)):
            self._offset = len(self._buffer)
            if not self._read_chunk():
                return ""
        self._offset = match.start()
        return match[0]

    def get_line(self) -> int:
        """Return the line on which the next value starts."""
        self.peek()
        self._count_lines()
        return self._line

    def read_value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end_offset = decode_json_prefix(self._buffer, self._offset)
            except JSONDecodeError as error:
                is_truncated = error.msg.startswith("Unterminated") or self._is_near_buffer_end(error.pos)
                if not (is_truncated and self._read_chunk()):
                    self._offset = error.pos
                    raise self.build_syntax_error(error.msg) from None
            except BadInput as error:
                raise BadInput(error.message, line=self.get_line()) from None
            else:
                if not (self._is_near_buffer_end(end_offset) and self._read_chunk()):
                    self._offset = end_offset
                    return value

    def iter_items(self) -> NumberedRecords:
        """Yield the line and the value of each item of the next value, which must be a list."""
        for _ in self._iter_indexes("[", "]"):
            yield self.get_line(), self.read_value()

    def read_outline(self, keep_list_items: bool, depth: int = 0) -> Any:
        """Return the next value, with each list reduced to one item per type unless `keep_list_items`."""
        if depth > MAX_NESTING_DEPTH:
            raise BadInput(NESTING_TOO_DEEP_MESSAGE, line=self.get_line())
        if self.peek() == "[":
            items = (item for _, item in self.iter_items())
            return list(items if keep_list_items else {type(item): item for item in items}.values())
        if self.peek() != "{":
            return self.read_value()
        members: dict[str, Any] = {}
        for key in self._iter_keys():
            if key in members:
                raise BadInput(format_duplicate_key_message(key), line=self.get_line())
            if len(members) == MAX_COLUMNS:
                raise BadInput(
                    f"an object has over {MAX_COLUMNS:,} keys. Write a list with one object per row."
                )
            members[key] = self.read_outline(keep_list_items, depth + 1)
        return members

    def skip_to(self, key: str | int) -> None:
        """Move to the member at `key`, which the next object or list must have."""
        for current_key in self._iter_keys() if isinstance(key, str) else self._iter_indexes("[", "]"):
            if current_key == key:
                return
            self.read_outline(keep_list_items=False)

    def build_syntax_error(self, description: str) -> BadInput:
        """Return an error with the line and the column of the current position."""
        self._count_lines()
        return build_json_syntax_error(description, self._offset - self._line_start_offset + 1, self._line)

    def _iter_keys(self) -> Iterator[str]:
        """Yield the keys of the next object. The caller reads each key's value."""
        for _ in self._iter_indexes("{", "}"):
            if self.peek() != '"':
                raise self.build_syntax_error("Expecting a key in double quotes")
            key = self.read_value()
            self._consume(":")
            yield key

    def _iter_indexes(self, opening_bracket: str, closing_bracket: str) -> Iterator[int]:
        """Yield the index of each member between the brackets. The caller reads each member."""
        self._consume(opening_bracket)
        index = 0
        while self.peek() != closing_bracket:
            yield index
            index += 1
            if self.peek() != closing_bracket:
                self._consume(",")
        self._consume(closing_bracket)

    def _consume(self, expected_character: str) -> None:
        if self.peek() != expected_character:
            raise self.build_syntax_error(f"Expecting {expected_character!r}")
        self._offset += 1

    def _is_near_buffer_end(self, offset: int) -> bool:
        return offset > len(self._buffer) - _MAX_TOKEN_LENGTH

    def _count_lines(self) -> None:
        if line_count := self._buffer.count("\n", self._counted_offset, self._offset):
            self._line += line_count
            self._line_start_offset = self._buffer.rindex("\n", 0, self._offset) + 1
        self._counted_offset = self._offset

    def _read_chunk(self) -> bool:
        """Replace the consumed part of the buffer with a new chunk. Return False at the end of the stream."""
        self._count_lines()
        unread_length = len(self._buffer) - self._offset
        if unread_length > MAX_ROW_CHARACTERS:
            raise BadInput(ROW_TOO_LONG_MESSAGE, line=self._line)
        # A long value is parsed again after each chunk, so the chunks grow geometrically.
        chunk_length = min(_CHUNK_CHARACTERS + 3 * unread_length, MAX_ROW_CHARACTERS + 1 - unread_length)
        if chunk := self._stream.read(chunk_length):
            self._buffer = self._buffer[self._offset :] + chunk
            self._line_start_offset -= self._offset
            self._offset = self._counted_offset = 0
        return bool(chunk)
