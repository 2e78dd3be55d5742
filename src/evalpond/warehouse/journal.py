"""Append-only JSON Lines files that persist each output as soon as it arrives."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from evalpond.core.secrets import redact_json
from evalpond.core.serialization import encode_json


class Journal:
    """A JSON Lines file with one writer. Reading skips a line that a kill or a full disk truncated."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: BinaryIO | None = None

    def iter_entries(self) -> Iterator[Any]:
        """Yield the intact entries in order. A missing file has none."""
        if self.path.exists():
            with self.path.open("rb") as file:
                for line in file:
                    try:
                        yield json.loads(line)
                    except ValueError:
                        continue

    def append(self, entry: Mapping[str, Any]) -> None:
        """Write `entry` unbuffered, with secrets redacted. The first call creates and opens the file."""
        if self._file is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("ab", buffering=0)
        # The newline comes first, so that an entry never shares a line with a truncated one.
        remaining_bytes = b"\n" + redact_json(encode_json(entry))
        while remaining_bytes:
            remaining_bytes = remaining_bytes[self._file.write(remaining_bytes) :]

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None


def write_json_lines(path: Path, rows: Iterable[Any]) -> None:
    """Write `rows` to `path` as JSON Lines, with secrets redacted."""
    with path.open("wb") as file:
        file.writelines(redact_json(encode_json(row)) + b"\n" for row in rows)
