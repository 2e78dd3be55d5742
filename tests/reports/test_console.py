import io

import pytest

from evalpond.reports.console import Console


@pytest.mark.parametrize(
    ("encoding", "expected_text"),
    [("utf-8", "é → 日\n"), ("cp1252", "é \\u2192 \\u65e5\n"), ("ascii", "\\xe9 \\u2192 \\u65e5\n")],
)
def test_print_lines_escapes_characters_that_encoding_lacks(encoding, expected_text):
    file = io.TextIOWrapper(io.BytesIO(), encoding, newline="")
    Console(file).print_lines(["é → 日"])
    assert file.buffer.getvalue().decode(encoding) == expected_text


def test_print_lines_to_stream_without_reconfigure_preserves_characters():
    file = io.StringIO()
    Console(file).print_lines(["é → 日"])
    assert file.getvalue() == "é → 日\n"
