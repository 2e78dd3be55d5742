import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalpond.core import formatting


@pytest.mark.parametrize(
    ("format_value", "value", "expected_text"),
    [
        (formatting.format_rate, 0, "0%"),
        (formatting.format_rate, 1, "100%"),
        (formatting.format_rate, 286 / 1319, "21.7%"),
        (formatting.format_rate, 0.99999, ">99.9%"),
        (formatting.format_rate, 0.00001, "<0.1%"),
        (formatting.format_score, 0.5, "0.500"),
        (formatting.format_score, 0.99999, ">0.999"),
        (formatting.format_score, -1234.56, "-1,235"),
        (formatting.format_score, 1e300, "1e+300"),
        (formatting.format_usd, 0, "$0.00"),
        (formatting.format_usd, 0.05, "$0.05"),
        (formatting.format_usd, 0.00012345, "$0.000123"),
        (formatting.format_usd, 1e-9, "<$0.000001"),
        (formatting.format_usd, 1234.5, "$1,234.50"),
        (formatting.format_duration, 0.004, "<0.01 ms"),
        (formatting.format_duration, 2.46, "2.5 ms"),
        (formatting.format_duration, 999.7, "1 s"),
        (formatting.format_duration, 59_999, "1 min 0 s"),
        (formatting.format_duration, 3_725_000, "1 h 2 min"),
        (formatting.format_count, 1_000_000, "1,000,000"),
    ],
)
def test_formatter_with_number_returns_rounded_text(format_value, value, expected_text):
    assert format_value(value) == expected_text


@pytest.mark.parametrize(
    "format_value",
    [
        formatting.format_rate,
        formatting.format_rate_interval,
        formatting.format_score,
        formatting.format_usd,
        formatting.format_duration,
        formatting.format_count,
    ],
)
def test_formatter_with_none_returns_unknown(format_value):
    assert format_value(None) == "unknown"


@given(st.floats(0, 1, exclude_min=True, exclude_max=True))
def test_format_rate_between_bounds_never_rounds_to_a_bound(rate):
    for extreme_rate in (rate, rate / 500, 1 - max(rate / 500, 1e-15)):
        if extreme_rate > 0:
            assert 0 < float(formatting.format_rate(extreme_rate).strip("<>%")) < 100


@given(st.floats(1, 10), st.integers(-12, 6))
def test_format_usd_with_positive_cost_never_rounds_to_zero(mantissa, exponent):
    assert float(formatting.format_usd(mantissa * 10**exponent).lstrip("<$").replace(",", "")) > 0


@given(st.text(st.characters(categories=["Cc", "Cs", "Ll"])))
def test_escape_control_characters_preserves_only_whitespace_controls(text):
    assert re.sub("[\n\t]", "", formatting.escape_control_characters(text)).isprintable()
