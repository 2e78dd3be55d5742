"""A text stream with the terminal's width, on which any string is safe to print."""

import shutil
import sys
import textwrap
from collections.abc import Iterable
from typing import TextIO

from evalpond.core.formatting import escape_control_characters, escape_to_single_line

_MIN_WIDTH = 40


class Console:
    """A writer of lines to `file`, or to stdout if `file` is None.

    Control characters, and characters that the stream's encoding lacks, are written as backslash escapes.
    """

    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file or sys.stdout
        # An in-memory stream has no encoding.
        self._encoding = getattr(self._file, "encoding", None) or "utf-8"
        self.width = max(_MIN_WIDTH, shutil.get_terminal_size().columns)

    def wrap_text(self, text: str, label: str = "") -> list[str]:
        """Escape `text` and wrap it to the width, with `label` before the first line and a hanging indent."""
        return textwrap.wrap(
            escape_to_single_line(text),
            self.width,
            initial_indent=label,
            subsequent_indent=" " * len(label),
            break_on_hyphens=False,
        )

    def print_lines(self, lines: Iterable[str]) -> None:
        self._file.writelines(self._escape_line(line) + "\n" for line in lines)
        self._file.flush()

    def _escape_line(self, line: str) -> str:
        # The stream may belong to a caller of the Python API, so its error handler is not reconfigured.
        encoded_line = escape_control_characters(line).encode(self._encoding, "backslashreplace")
        return encoded_line.decode(self._encoding)
