from io import BytesIO, TextIOWrapper

from evalpond.reports.console import Console


def test_print_lines_preserves_error_handler_of_stream():
    stream = TextIOWrapper(BytesIO(), encoding="ascii", errors="strict")

    Console(stream).print_lines(["1 → 3"])

    assert stream.errors == "strict"
