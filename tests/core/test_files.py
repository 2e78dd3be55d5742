"""Decoding users' text files."""

from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evalpond.core.errors import BadInput
from evalpond.core.files import read_text

HEADER = "question,expected\n"


def write_prompt(content):
    path = Path("prompt.txt")
    path.write_bytes(content)
    return path


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"], include_characters="\t\n")))
@example("a +AGEAYgBj- b")
@example("\x1b[31mred\x1b[0m")
@example("\0\0\0\x01\x02é")
@example("# coding: latin-1\né")
def test_read_text_with_utf8_returns_same_text(text):
    assert read_text(write_prompt(f"q:{text}".encode())) == f"q:{text}"


@pytest.mark.parametrize("text", ["q:a\x1b$B12\x1b(B", "q:\0\0\0\x01\x02", "%PDF-# coding: latin-1\né"])
def test_read_text_with_binary_looking_text_requires_explicit_encoding(text):
    path = write_prompt(text.encode())
    with pytest.raises(BadInput, match=r"is binary.*`encoding`"):
        read_text(path)
    assert read_text(path, "utf-8") == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize(
    "text", ["plain", "café", "It costs £5", "it’s €5, Zoë", "señor, São", "Größe über", "“quoted” – 20°C"]
)
def test_read_text_with_windows_file_returns_text_with_line_feeds(encoding, text):
    assert read_text(write_prompt(f"question\r\n{text}\r\n".encode(encoding))) == f"question\n{text}\n"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Привет, как дела сегодня?"),
        ("cp1250", "Proszę podać właściwą odpowiedź. Dziękuję za pomoc, życzę miłego dnia"),
        ("cp1250", "Jaké je hlavní město České republiky? Děkuji za vaši odpověď"),
        ("cp1253", "Ποια είναι η πρωτεύουσα της Ελλάδας;"),
        ("cp1254", "Türkiye'nin başkenti neresidir? Yardımınız için teşekkürler"),
        ("cp1255", "איפה החבילה שלי? תודה רבה על העזרה"),
        ("cp1256", "ما هي عاصمة مصر؟ شكرا على المساعدة"),
        ("cp874", "เมืองหลวงของประเทศไทยคืออะไร"),
        ("cp949", "한국의 수도는 어디입니까?"),
        ("big5", "台灣最高的山是哪一座？"),
        ("cp932", "こんにちは、元気ですか"),
        ("gbk", "今天的天气怎么样"),
        *[("cp1252", HEADER + text) for text in ("à", "déjà vu", "“à”", "ação", "«\xa0à\xa0»", "créée à")],
        ("cp1252", HEADER + "£5 ½, naïve"),
    ],
)
def test_read_text_with_code_page_decodes_with_warning(encoding, text, caplog):
    assert read_text(write_prompt(text.encode(encoding))) == text
    assert "prompt.txt is not UTF-8" in caplog.text


@pytest.mark.parametrize(("encoding", "text"), [("cp1252", HEADER + "à la"), ("cp1250", "Łódź")])
def test_read_text_with_too_little_text_to_detect_logs_warning(encoding, text, caplog):
    read_text(write_prompt(text.encode(encoding)))
    assert "prompt.txt is not UTF-8" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_read_text_with_late_non_ascii_character_decodes_it(encoding):
    text = "plain line\n" * 200_000 + "café"
    assert read_text(write_prompt(text.encode(encoding))) == text


def test_read_text_with_explicit_encoding_skips_detection():
    assert read_text(write_prompt("Łódź".encode("cp1250")), "cp1250") == "Łódź"


@pytest.mark.parametrize("encoding", ["utf-8", "UTF8"])
def test_read_text_with_explicit_utf8_omits_byte_order_mark(encoding):
    assert read_text(write_prompt("é".encode("utf-8-sig")), encoding) == "é"


@pytest.mark.parametrize(
    ("content", "encoding", "expected_message"),
    [
        (b"caf\xe9", "utf-8", "is not utf-8 text"),
        ("café, thé, ".encode() + b"caf\xe9", None, "is not utf-8 text"),
        (b"abc", "klingon", "not an encoding"),
        (b"abc", "hex", "not an encoding"),
        (b"PK\x03\x04" + bytes(range(256)), None, "is binary"),
    ],
)
def test_read_text_with_undecodable_file_reports_cause(content, encoding, expected_message):
    with pytest.raises(BadInput, match=f"prompt.txt: .*{expected_message}"):
        read_text(write_prompt(content), encoding)
