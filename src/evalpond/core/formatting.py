"""Formatting of numbers, untrusted text and plain-text tables.

Each number formatter returns `UNKNOWN_TEXT` for None. Rounding never shows a rate that is not 0 or 1 as 0% or
100%, or a positive cost or duration as zero.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from math import floor, isfinite, log10
from unicodedata import combining, east_asian_width

UNKNOWN_TEXT = "unknown"

# Control characters except tab and line feed, line separators, bidirectional controls and lone surrogates.
_UNSAFE_CHARACTER_PATTERN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_ELLIPSIS = " ... "
_COLUMN_SEPARATOR = "  "
# A wider cell is printed in full, but does not widen its column in the other rows.
_MAX_COLUMN_WIDTH = 60

TextRow = Sequence[str]


def format_count(count: int | None) -> str:
    return UNKNOWN_TEXT if count is None else f"{count:,}"


def pluralize(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, such as `1 error` or `1,200 errors`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_rate(rate: float | None) -> str:
    """Format `rate`, from 0 to 1, as a percentage."""
    if rate is None:
        return UNKNOWN_TEXT
    if rate in (0, 1):
        return f"{rate:.0%}"
    if 0.999 < rate < 1:
        return ">99.9%"
    return "<0.1%" if 0 < rate < 0.001 else f"{rate:.1%}"


def format_rate_interval(interval: tuple[float, float] | None) -> str:
    """Format an interval of rates, such as `30.1 to 95.4%`."""
    if not interval:
        return UNKNOWN_TEXT
    low, high = interval
    return f"{format_rate(low).removesuffix('%')} to {format_rate(high)}"


def format_score(score: float | None) -> str:
    """Format `score` with three significant digits, or with all digits of a longer integer part."""
    if score is None:
        return UNKNOWN_TEXT
    if 0.999 < score < 1:
        return ">0.999"
    if score == 0 or not isfinite(score) or not 0.0001 <= abs(score) < 1e12:
        return f"{score:.3g}"
    decimal_count = max(0, 2 - floor(log10(abs(score))))
    return f"{score:,.{decimal_count}f}"


def format_usd(cost_usd: float | None) -> str:
    """Format `cost_usd` with two decimals, or with up to six if it is below $0.10."""
    if cost_usd is None:
        return UNKNOWN_TEXT
    if 0 < cost_usd < 0.000001:
        return "<$0.000001"
    if 0 < cost_usd < 0.1:
        decimal_count = min(6, 2 - floor(log10(cost_usd)))
        integer_part, _, fraction = f"{cost_usd:.{decimal_count}f}".partition(".")
        return f"${integer_part}.{fraction.rstrip('0'):0<2}"
    return f"${cost_usd:,.2f}"


def format_duration(duration_ms: float | None) -> str:
    """Format `duration_ms` in the unit that fits it, from milliseconds to hours."""
    if duration_ms is None:
        return UNKNOWN_TEXT
    if 0 < duration_ms < 0.01:
        return "<0.01 ms"
    if duration_ms < 999.5:
        return f"{duration_ms:.2g} ms" if duration_ms < 10 else f"{duration_ms:.0f} ms"
    if duration_ms < 59_950:
        return f"{duration_ms / 1000:.3g} s"
    minutes, seconds = divmod(round(duration_ms / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def escape_control_characters(text: str) -> str:
    """Replace control characters with backslash escapes, so that a terminal does not interpret them.

    Tabs and line feeds are preserved, and CRLF becomes a line feed.
    """
    return _UNSAFE_CHARACTER_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def escape_to_single_line(text: str) -> str:
    """Escape all control characters in `text`, including tabs and line feeds."""
    return escape_control_characters(text).replace("\n", r"\n").replace("\t", r"\t")


def measure_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    if text.isascii():
        return len(text)
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)


def truncate_middle(text: str, width: int) -> str:
    """Shorten `text` to `width` terminal columns by replacing its middle with an ellipsis.

    The end is preserved because an output often ends with its conclusion.
    """
    if measure_display_width(text) <= width:
        return text
    side_length = (width - len(_ELLIPSIS)) // 2
    while True:
        truncated_text = text[:side_length] + _ELLIPSIS + text[-side_length:]
        if measure_display_width(truncated_text) <= width or side_length <= 1:
            return truncated_text
        side_length -= 1


def format_table(rows: Sequence[TextRow], right_aligned_columns: Collection[int] = ()) -> Iterator[str]:
    """Yield the lines of a table whose header is `rows[0]`. `right_aligned_columns` holds column indexes."""
    widths = _compute_column_widths(rows)
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        cells = []
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - measure_display_width(cell))
            cells.append(padding + cell if index in right_aligned_columns else cell + padding)
        yield _COLUMN_SEPARATOR.join(cells).rstrip()


def split_table_by_width(rows: Sequence[TextRow], width: int) -> Iterator[list[TextRow]]:
    """Split a table by columns into tables that fit in `width`. Each table repeats the first column."""
    column_widths = _compute_column_widths(rows)
    start = 1
    for end in range(2, len(column_widths) + 1):
        width_with_next_column = column_widths[0] + sum(
            len(_COLUMN_SEPARATOR) + column_width for column_width in column_widths[start : end + 1]
        )
        if end == len(column_widths) or width_with_next_column > width:
            yield [[row[0], *row[start:end]] for row in rows]
            start = end


def _compute_column_widths(rows: Sequence[TextRow]) -> list[int]:
    columns = zip(*rows, strict=True)
    return [min(_MAX_COLUMN_WIDTH, max(map(measure_display_width, column))) for column in columns]
