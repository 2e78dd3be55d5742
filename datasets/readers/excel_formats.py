"""Rendering a number, date, time or duration as its Excel format code displays it in English.

Excel stores dates, times and durations as a number of days. An unsupported format is an error.
"""

import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from evalpond.core.errors import BadInput

# Excel orders the fields of formats 14 and 22 by the user's locale, so those use the unambiguous ISO order.
BUILT_IN_FORMATS = {
    0: "General",
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    14: "yyyy-mm-dd",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    22: "yyyy-mm-dd hh:mm",
    37: "#,##0;(#,##0)",
    38: "#,##0;(#,##0)",
    39: "#,##0.00;(#,##0.00)",
    40: "#,##0.00;(#,##0.00)",
    41: '#,##0;(#,##0);"-"',
    43: '#,##0.00;(#,##0.00);"-"',
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    49: "@",
}

# The system's long date in English. It replaces whichever code follows the system-date prefix.
_LONG_DATE_FORMAT = "dddd, mmmm d, yyyy"
_DATE_CODE_PATTERN = r"am/pm|y+|m+|d+|h+|s+(?:\.0+)?|\[(?:h+|m+|s+)]"
_NON_ENGLISH_LOCALE_PATTERN = r"\[\$-(?![0-9a-f]{0,2}09]|f[48]00]|en|x-sys).*"
_COLOR_PATTERN = r"\[(black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)]"
_TOKEN = re.compile(
    rf'"[^"]*"|[\\_*].|general|e[+-]0+|{_DATE_CODE_PATTERN}|\[[^]]*]|.', re.IGNORECASE | re.DOTALL
)
_DIGIT_PLACEHOLDERS = ("0", "#", "?")
_ROUNDING_CONTEXT = Context(prec=700, rounding=ROUND_HALF_UP)
_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1}
# The serial number of 29 February 1900, which Excel counts although that day did not exist.
_NONEXISTENT_LEAP_DAY = 60


def format_excel_number(number: float, format_code: str | None, uses_1904_epoch: bool = False) -> str:
    """Return `number` as `format_code` displays it.

    Raises:
        BadInput: The format is unsupported, or is None, which stands for a locale-dependent built-in format.
    """
    value = Decimal(f"{number:.15g}")  # Excel's precision.
    try:
        if format_code is None:
            raise ValueError("locale-dependent built-in format")
        sections = _parse_sections(format_code)
        index = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
        tokens = sections[index]
        if any(re.match(r"\[[<>=]", token) for section in sections for token in section):
            raise ValueError("conditional section")
        if any(re.fullmatch(_DATE_CODE_PATTERN, token, re.IGNORECASE) for token in tokens):
            return _format_date(value, tokens, uses_1904_epoch).strip()
        text, is_zero = _format_magnitude(abs(value), tokens)
        return ("-" if value < 0 and not index and not is_zero else "") + text.strip()
    except ValueError, ArithmeticError:
        description = f"the format {format_code!r:.60}" if format_code else "its format"
        raise BadInput(
            f"holds {value}, which cannot be shown in {description}. Choose another, or Text."
        ) from None


@lru_cache(maxsize=256)
def _parse_sections(format_code: str) -> list[list[str]]:
    """Return the tokens of the sections for positive numbers, negative numbers and zero, where present."""
    if format_code.lower().startswith(("[$-f800]", "[$-x-sysdate]")):
        format_code = _LONG_DATE_FORMAT
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(format_code or "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return [section for section in sections if "@" not in section] or [["General"]]


def _format_literal(token: str) -> str:
    if token[0] in '"\\':
        return token[1:-1] if token[0] == '"' else token[1:]
    if token[0] in "_*" or re.fullmatch(_COLOR_PATTERN, token, re.IGNORECASE):
        return ""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if len(token) > 1 or (token.isascii() and token.isalpha() and token != "T"):
        raise ValueError(token)
    return token


def _format_date(days: Decimal, tokens: list[str], uses_1904_epoch: bool) -> str:
    """Format a date, time or duration. Raise ValueError if it is negative or has non-English names."""
    lower_tokens = [token.lower() for token in tokens]
    codes_by_index = {
        index: token for index, token in enumerate(lower_tokens) if re.fullmatch(_DATE_CODE_PATTERN, token)
    }
    codes = list(codes_by_index.values())
    has_names = any(code.startswith(("mmm", "ddd")) for code in codes)
    is_english = not any(re.fullmatch(_NON_ENGLISH_LOCALE_PATTERN, token) for token in lower_tokens)
    if days < 0 or (has_names and not is_english):
        raise ValueError("negative or non-English date")
    decimal_count = max(code.count("0") for code in codes)
    seconds = (days * _SECONDS_PER_UNIT["d"]).quantize(Decimal(1).scaleb(-decimal_count), ROUND_HALF_UP)
    epoch = (
        datetime(1904, 1, 1) if uses_1904_epoch else datetime(1899, 12, 30 + (days < _NONEXISTENT_LEAP_DAY))
    )
    timestamp = epoch + timedelta(seconds=int(seconds))
    texts_by_index = {}
    for code_index, (token_index, code) in enumerate(codes_by_index.items()):
        previous_code, next_code = ["", *codes][code_index], [*codes, ""][code_index + 1]
        # `m` is the minute after hours or before seconds, and otherwise the month.
        if code in ("m", "mm") and (previous_code.lstrip("[").startswith("h") or next_code.startswith("s")):
            texts_by_index[token_index] = f"{timestamp.minute:0{len(code)}}"
        else:
            texts_by_index[token_index] = _format_date_field(code, timestamp, seconds, "am/pm" in codes)
    return "".join(
        texts_by_index[index] if index in texts_by_index else _format_literal(token)
        for index, token in enumerate(tokens)
    )


def _format_date_field(code: str, timestamp: datetime, seconds: Decimal, is_12_hour_clock: bool) -> str:
    letter, width = code[0], len(code)
    if letter == "[":
        return f"{int(seconds) // _SECONDS_PER_UNIT[code[1]]:0{width - 2}}"
    if letter == "a":
        return "AM" if timestamp.hour < 12 else "PM"
    if letter == "y":
        return f"{timestamp:%Y}" if width > 2 else f"{timestamp:%y}"
    if letter == "s":
        return f"{seconds % 60:0{width}.{code.count('0')}f}"
    if letter == "h":
        return f"{(timestamp.hour % 12 or 12) if is_12_hour_clock else timestamp.hour:0{width}}"
    if width <= 2:
        return f"{timestamp.month if letter == 'm' else timestamp.day:0{width}}"
    name = f"{timestamp:%B}" if letter == "m" else f"{timestamp:%A}"
    return name[:3] if width == 3 else name[0] if code == "mmmmm" else name


def _format_magnitude(value: Decimal, tokens: list[str]) -> tuple[str, bool]:
    """Return the text of a non-negative `value`, and whether it rounds to zero."""
    value *= 100 ** tokens.count("%")
    digit_indexes = [index for index, token in enumerate(tokens) if token in _DIGIT_PLACEHOLDERS]
    if not digit_indexes:
        general_text = f"{value:f}" if -10 < value.adjusted() < 21 else f"{value:E}"
        texts = (general_text if token.lower() == "general" else _format_literal(token) for token in tokens)
        return "".join(texts), not value
    first_index, end = digit_indexes[0], digit_indexes[-1] + 1
    start = first_index - (tokens[first_index - 1 : first_index] == ["."])
    prefix, digit_tokens, suffix, exponent = tokens[:start], tokens[start:end], tokens[end:], ""
    point_index = digit_tokens.index(".") if "." in digit_tokens else len(digit_tokens)
    integer_tokens, decimal_tokens = digit_tokens[:point_index], digit_tokens[point_index + 1 :]
    if "/" in tokens[start : end + 1] or not set(decimal_tokens) <= set(_DIGIT_PLACEHOLDERS):
        raise ValueError("fraction")
    while suffix[:1] == [","]:
        value, suffix = value / 1000, suffix[1:]
    if suffix and suffix[0][:2].upper() in ("E+", "E-"):
        value, exponent = _split_exponent(value, integer_tokens, len(decimal_tokens), suffix.pop(0))
    value = value.quantize(Decimal(1).scaleb(-len(decimal_tokens)), context=_ROUNDING_CONTEXT)
    integer, _, decimals = f"{value:f}".partition(".")
    decimals = decimals.rstrip("0").ljust(len("".join(decimal_tokens).rstrip("#?")), "0")
    number = _format_integer(integer.lstrip("0"), integer_tokens) + ("." + decimals if decimal_tokens else "")
    return "".join(
        [*map(_format_literal, prefix), number, exponent, *map(_format_literal, suffix)]
    ), not value


def _split_exponent(
    value: Decimal, integer_tokens: list[str], decimal_count: int, exponent_token: str
) -> tuple[Decimal, str]:
    """Return the mantissa and the formatted exponent of `value` in scientific notation."""
    if len(integer_tokens) != 1:
        raise ValueError("engineering notation")
    value = Context(prec=decimal_count + 1, rounding=ROUND_HALF_UP).plus(value)
    power = value.adjusted() if value else 0
    sign = "-" if power < 0 else exponent_token[1].strip("-")
    return value.scaleb(-power), f"{exponent_token[0]}{sign}{abs(power):0{len(exponent_token) - 2}}"


def _format_integer(integer: str, tokens: list[str]) -> str:
    """Fill the digit placeholders from the right, around literals such as the hyphens of 000-00-0000."""
    integer = integer.rjust(tokens.count("0"), "0")
    if "," in tokens:
        if not set(tokens) <= {",", *_DIGIT_PLACEHOLDERS} or tokens[-1] == ",":
            raise ValueError("separator other than thousands")
        return re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", integer)
    digits, texts = list(integer), []
    for token in reversed(tokens):
        if token not in _DIGIT_PLACEHOLDERS:
            texts.append(_format_literal(token))
        elif digits:
            texts.append(digits.pop())
    return "".join(digits + texts[::-1])
