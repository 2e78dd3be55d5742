"""What the CSV and Excel readers share: finding the header, and mapping each row's cells to its columns."""

import logging
import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from evalpond.core.errors import BadInput
from evalpond.datasets.columns import REFERENCE_COLUMNS, DatasetRow, NumberedRows, normalize_column_name
from evalpond.datasets.readers.base import MAX_COLUMNS, TOO_MANY_COLUMNS_MESSAGE, SourceFile

type NumberedCells = tuple[int, list[str]]

MAX_TITLE_ROWS = 5

_KNOWN_COLUMN_NAMES = {*REFERENCE_COLUMNS, "id", "tags", "input", "inputs", "question", "prompt", "output"}
# These confirm that the first row is a header, but do not make the rows above a later one a title.
_COMMON_COLUMN_WORDS = frozenset(
    {"category", "class", "content", "context", "description", "instruction", "label", "message"}
    | {"name", "query", "response", "result", "sentence", "source", "summary", "text", "title", "topic"}
)
_MAX_NAME_LENGTH = 40
_COLUMN_NAME = re.compile(rf"[^\W\d][\w ./()#%-]{{0,{_MAX_NAME_LENGTH - 1}}}")
_ZERO_WIDTH_SPACE = "\u200b"


class HeaderRank(IntEnum):
    """How strongly a row's cells suggest that it is the header."""

    VALUES = 0
    NAMES = 1
    KNOWN_NAME = 2


class Header(NamedTuple):
    rank: HeaderRank
    line: int


def find_header(sample: Sequence[NumberedCells]) -> Header:
    """Return the first row of the highest rank that has only title rows above it.

    `sample` holds the first non-blank rows of the table, and at least one.
    """
    rows = [cells for _, cells in sample]
    candidates = (
        Header(_rank_header(cells, rows[:index], rows[index + 1 :]), line)
        for index, (line, cells) in enumerate(sample[: MAX_TITLE_ROWS + 1])
        if all(
            _is_title_row(row, cells, is_separated=line > sample[index - 1][0] + 1) for row in rows[:index]
        )
    )
    return max(candidates, key=lambda header: header.rank)


def warn_if_title_is_uncertain(source: SourceFile, header: Header) -> None:
    """Log a warning about the skipped title unless `header` has a well-known name."""
    if header.rank < HeaderRank.KNOWN_NAME:
        logging.getLogger("evalpond").warning(
            "%s: line %d was read as the header, and the text above it as a title.", source.path, header.line
        )


def count_known_column_names(cells: list[str]) -> int:
    return sum(
        normalize_column_name(cell) in _KNOWN_COLUMN_NAMES for cell in cells if len(cell) < _MAX_NAME_LENGTH
    )


def map_cells_to_columns(
    rows: Iterator[NumberedCells], source: SourceFile, *, pad_short_rows: bool = False
) -> NumberedRows:
    """Yield each row keyed by column name. The first row is the header, unless `columns` is set."""
    explicit_names = source.options.columns
    header_line, header = (None, explicit_names) if explicit_names else next(rows, (None, []))
    names = _parse_column_names(header, header_line)
    if header_line and not source.options.is_header_confirmed(names):
        _check_header_is_not_data(_remove_blank_cells(names), header_line)
    width, are_all_columns_named = len(names), all(names)
    for line, cells in rows:
        # Concatenated files repeat their header, at times behind an invisible character.
        if width > 1 and (cells == header or (not cells[0][:1].isprintable() and cells[1:] == header[1:])):
            hint = "Remove the key `columns`" if explicit_names else "Delete this line"
            raise BadInput(f"this row repeats the column names. {hint}.", line=line)
        if pad_short_rows:
            cells += [""] * (width - len(cells))
        if are_all_columns_named and len(cells) == width:
            yield line, dict(zip(names, cells))  # noqa: B905 (the keyword doubles the cost)
        else:
            yield line, _map_irregular_row(names, cells, line)


def _rank_header(cells: list[str], rows_above: list[list[str]], rows_below: list[list[str]]) -> HeaderRank:
    if count_known_column_names(cells):
        return HeaderRank.KNOWN_NAME
    names = _remove_blank_cells(cells)
    if rows_above:
        # Otherwise this is more likely a cell of a one-column file that contains the delimiter.
        is_header = (
            _is_row_of_names(names)
            and bool(rows_below)
            and all(len(row) >= len(names) >= len(_remove_blank_cells(row)) for row in rows_below)
        )
    else:
        is_header = _is_row_of_names(names) or all(name.isidentifier() and name.islower() for name in names)
    return HeaderRank.NAMES if is_header else HeaderRank.VALUES


def _is_title_row(row: list[str], header: list[str], *, is_separated: bool) -> bool:
    """Return whether `row` may be skipped above `header`, which follows a blank row if `is_separated`."""
    cells, names = _remove_blank_cells(row), _remove_blank_cells(header)
    known_name_count = count_known_column_names(names)
    if len(names) == 1:
        return len(cells) == 1 and len(cells[0].split()) > 1
    if not known_name_count:
        return len(cells) == 1
    has_row_numbers = not row[0].strip() and header[0].isdecimal()
    if len(cells) + has_row_numbers < len(names):
        return True
    # A row of the table's width may be the real header, above a data row such as `question,answer`.
    may_be_header = _is_row_of_lower_case_names([cell.strip() for cell in cells]) or (
        _is_row_of_names(cells) and not is_separated
    )
    return known_name_count > 1 and not may_be_header


def _is_row_of_names(cells: list[str]) -> bool:
    return len(cells) > 1 and all(map(_COLUMN_NAME.fullmatch, cells))


def _is_row_of_lower_case_names(cells: list[str]) -> bool:
    return all(_is_short_name(cell) and not cell[0].isupper() for cell in cells)


def _is_short_name(cell: str) -> bool:
    return bool(_COLUMN_NAME.fullmatch(cell)) and len(cell.split()) <= 2


def _remove_blank_cells(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _check_header_is_not_data(names: list[str], line: int) -> None:
    """Reject a header that may be the first example of a file without a header, which would be lost."""
    if count_known_column_names(names) or _is_row_of_lower_case_names(names):
        return
    if all(map(_is_short_name, names)) and any(
        normalize_column_name(name).split("_")[-1] in _COMMON_COLUMN_WORDS for name in names
    ):
        return
    if len(names) == 1 and count_known_column_names(re.split(r"[,;\t|]", names[0])):
        raise BadInput(f"the whole row {names[0]!r:.60} is in one cell. Split it into columns.", line=line)
    raise BadInput(
        f"the row {names!r:.120} may be an example or the header. If it is an example, add a header above "
        "it, or give the dataset `columns`, such as [question, expected]. If it is the header, list its "
        "columns in the dataset's `inputs`.",
        line=line,
    )


def _parse_column_names(header: Sequence[str], line: int | None) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise BadInput(TOO_MANY_COLUMNS_MESSAGE, line=line)
    names = [name.replace(_ZERO_WIDTH_SPACE, "").strip() for name in header]
    while names and not names[-1]:
        names.pop()
    used_names = set()
    for name in filter(None, names):
        if not (name[0] + name[-1]).isprintable():
            raise BadInput(
                f"the column name {name!r:.60} starts or ends with an invisible character. Delete that.",
                line=line,
            )
        if name in used_names:
            raise BadInput(f"two columns are named {name!r:.60}. Rename or delete one.", line=line)
        used_names.add(name)
    return names


def _map_irregular_row(names: list[str], cells: list[str], line: int) -> DatasetRow:
    """Map a row that has unnamed columns, or another width than the header."""
    if len(cells) < len(names) or "".join(cells[len(names) :]).strip():
        raise BadInput(
            f"this row has {len(cells)} cell{'s' * (len(cells) != 1)}, but the header names {len(names)}. "
            "Give each row one cell per column, quote text that holds the delimiter or a line break, "
            "and delete any title above the header.",
            line=line,
        )
    row = {}
    for column_number, (name, cell) in enumerate(zip(names, cells, strict=False), 1):
        is_row_number = column_number == 1 and cell.isdecimal()  # The index column of pandas and R.
        if name:
            row[name] = cell
        elif cell.strip() and not is_row_number:
            message = f"column {column_number} holds a value but has no name. Name or delete it."
            raise BadInput(message, line=line)
    return row
