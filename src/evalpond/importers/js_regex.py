"""Translates JavaScript regular expressions without flags to the syntax of the `regex` evaluator."""

import re

from evalpond.importers.converted_suite import UnsupportedFeatureError

_TOKEN_PATTERN = re.compile(r"\\k<\w+>|\\.|\[(?:\\.|[^\]\\])*\]|\{\d+,?\d*\}|[$.{]", re.DOTALL)
_REPLACEMENTS_BY_TOKEN = {"$": r"\Z", ".": r"[^\r\n]", "{": r"\{", "[^]": r"[\s\S]", "[]": "(?!)"}
# Captures a surrogate, an escaped letter that is literal in JavaScript, an inline flag or a POSIX class.
_INCOMPATIBLE_SYNTAX_PATTERN = re.compile(
    r"(\\u[dD][89a-fA-F]\w\w|\\(?![bBdDsSwWfnrtvxuk])[a-zA-Z]|\(\?[a-zA-Z]+\)|\[:[a-z]+:\])|\\."
)


def translate_js_regex(pattern: str) -> str:
    r"""Return a pattern that matches what `pattern` matches in JavaScript.

    In JavaScript, `$` matches only at the very end, and `\w`, `\d` and `\b` are ASCII while `\s` is not.

    Raises:
        UnsupportedFeatureError: `pattern` has syntax that JavaScript interprets differently.
    """
    for syntax in filter(None, _INCOMPATIBLE_SYNTAX_PATTERN.findall(pattern)):
        raise UnsupportedFeatureError(
            f"JavaScript reads `{syntax}` in another way. Write the pattern as a `regex` evaluator"
        )
    is_ascii = _has_escape(pattern, "wWdDbB")
    flags = "(?a)" if is_ascii else ""
    return flags + _TOKEN_PATTERN.sub(lambda match: _translate_token(match[0], is_ascii), pattern)


def _translate_token(token: str, is_ascii: bool) -> str:
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1]})"
    if is_ascii and _has_escape(token, "sS") and not _has_escape(token, "wWdD"):
        return f"(?u:{token})"
    return _REPLACEMENTS_BY_TOKEN.get(token, token)


def _has_escape(text: str, letters: str) -> bool:
    return not set(letters).isdisjoint(re.findall(r"\\(.)", text))
