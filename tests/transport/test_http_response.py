"""The decoding of a response body."""

import pytest

from evalpond.transport.http import HttpResponse

TEXT = "café"


@pytest.mark.parametrize(
    ("content_type", "encoding"),
    [
        (None, "utf-8"),
        ("application/json", "utf-8"),
        ("application/json", "utf-8-sig"),
        ("application/json; charset=UTF8", "utf-8-sig"),
        ("text/plain; charset=ISO-8859-1", "latin-1"),
        ('text/plain; Charset="windows-1252"', "cp1252"),
        ("application/json; charset=utf-16", "utf-16"),
    ],
)
def test_text_is_decoded_by_declared_charset(content_type, encoding):
    headers = {"content-type": content_type} if content_type else {}
    assert HttpResponse(200, headers, TEXT.encode(encoding), 0).text == TEXT


@pytest.mark.parametrize("charset", ["", "no-such-charset", "hex", "idna", "undefined", "é"])
def test_text_with_unusable_charset_is_decoded_as_utf8(charset):
    headers = {"content-type": f"text/plain; charset={charset}"}
    assert HttpResponse(200, headers, TEXT.encode(), 0).text == TEXT


def test_text_with_invalid_bytes_replaces_them():
    assert HttpResponse(200, {}, b"a\xffb", 0).text == "a\N{REPLACEMENT CHARACTER}b"


@pytest.mark.parametrize(("character_count", "expected_ms"), [(1, 10), (2, 10), (3, 20), (4, 30)])
def test_get_arrival_ms_with_multibyte_text_counts_characters(character_count, expected_ms):
    response = HttpResponse(200, {}, "ééab".encode(), 30, chunk_timings=[(4, 10), (5, 20), (6, 30)])
    assert response.get_arrival_ms(character_count) == expected_ms
