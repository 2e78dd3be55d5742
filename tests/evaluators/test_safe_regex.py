import pytest

from evalpond.core.errors import BadInput
from evalpond.evaluators import exact, regex, safe_regex


@pytest.mark.parametrize("evaluator", [regex("(a|aa)+$", negate=True), exact("a", extract="(a|aa)+$")])
def test_regex_timeout_is_permanent_error(score, monkeypatch, evaluator):
    monkeypatch.setattr(safe_regex, "REGEX_TIMEOUT_SECONDS", 0.02)
    result = score(evaluator, "a" * 80 + "!")
    assert result.score is None
    assert result.passed is None
    assert result.error_is_permanent is True


@pytest.mark.parametrize("pattern", ["a{200000}", "(?:[)a]{400}b){400,}", r"((\({60}){60}){60}"])
def test_regex_over_unrolled_length_limit_raises_bad_input(pattern):
    with pytest.raises(BadInput, match="smaller repeat counts"):
        regex(pattern)


def test_regex_with_consecutive_repeats_stays_within_length_limit(score):
    assert score(regex(r"(\d{8})-" * 12 + ".{0,999999}"), "12345678-" * 12).passed
