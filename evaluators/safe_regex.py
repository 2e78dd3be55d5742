"""Compilation and matching of untrusted regular expressions, with a size limit and a timeout."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from evalpond.evaluators.errors import EvaluationError
from evalpond.evaluators.text_utils import normalize_nfc, quote_text

if TYPE_CHECKING:
    from regex import Pattern

REGEX_TIMEOUT_SECONDS = 1.0
MAX_UNROLLED_LENGTH = 100_000

# A counted repeat, an escape sequence, a character class or any other character.
_PATTERN_TOKEN = re.compile(
    r"\{(?P<min_count>\d{1,30})(?:,\d*)?\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|.", re.DOTALL
)


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Pattern[str]:
    """Compile `pattern` with the `regex` package.

    Raises:
        ValueError: `pattern` is invalid, or expands to over `MAX_UNROLLED_LENGTH` characters.
    """
    import regex

    if _compute_unrolled_length(pattern) > MAX_UNROLLED_LENGTH:
        raise ValueError(
            f"{quote_text(pattern)} expands to over {MAX_UNROLLED_LENGTH:,} characters. "
            "Use smaller repeat counts."
        )
    try:
        return regex.compile(normalize_nfc(pattern), cache_pattern=False)
    except Exception as error:
        raise ValueError(
            f"{quote_text(pattern)} is not a valid regex: {error}. Put a backslash before a literal symbol."
        ) from None


def search_pattern(pattern: str, text: str) -> str | None:
    """Return the first match of `pattern` in `text`, or None. Raise `EvaluationError` on a timeout."""
    try:
        match = compile_pattern(pattern).search(text, timeout=REGEX_TIMEOUT_SECONDS)
    except TimeoutError:
        raise _make_timeout_error(pattern) from None
    return match[0] if match else None


def extract_last_match(pattern: str, text: str) -> str | None:
    """Return the first participating group of the last match, or else that whole match, or else None.

    Raises:
        EvaluationError: Matching timed out.
    """
    extracted_text = None
    try:
        for match in compile_pattern(pattern).finditer(text, timeout=REGEX_TIMEOUT_SECONDS):
            matched_text = next((group for group in match.groups() if group is not None), match[0])
            if matched_text or match[0]:  # A pattern such as `.*` always ends with an empty match.
                extracted_text = matched_text
    except TimeoutError:
        raise _make_timeout_error(pattern) from None
    return extracted_text


def _compute_unrolled_length(pattern: str) -> int:
    """Return the length of `pattern` with its counted repeats expanded.

    Compilation has no timeout and performs this expansion: `(a{1000}){1000}` takes 300 MB.
    """
    open_group_lengths, last_item_length = [0], 0
    for token in _PATTERN_TOKEN.finditer(pattern):
        if token[0] == "(":
            open_group_lengths.append(0)
        elif token["min_count"]:
            added_length = last_item_length * max(int(token["min_count"]) - 1, 0)
            open_group_lengths[-1] += added_length
            last_item_length = min(last_item_length + added_length, MAX_UNROLLED_LENGTH + 1)
        else:
            closes_group = token[0] == ")" and len(open_group_lengths) > 1
            last_item_length = open_group_lengths.pop() if closes_group else 1
            open_group_lengths[-1] += last_item_length
    return sum(open_group_lengths)


def _make_timeout_error(pattern: str) -> EvaluationError:
    return EvaluationError(
        f"the regex {quote_text(pattern)} timed out after {REGEX_TIMEOUT_SECONDS:g} s. "
        "Avoid nested quantifiers.",
        is_permanent=True,
    )
