import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evalpond.reports.markdown import escape_markdown, render_experiment_markdown

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP_FRAGMENTS = [*"\\`*_[]()<>!#|&~-+=:1.a ", "![a](b)", "<b>", "&lt;", "<https://a.example>", "    "]


@pytest.fixture(scope="module")
def experiment_html(shop_run, untrusted_text):
    """The rendered Markdown of an experiment whose suite, target and evaluator names contain markup."""
    experiment = shop_run.run.experiments[0]
    scores = {f"|{untrusted_text}": experiment.scores["exact"]}
    experiment = replace(experiment, suite=untrusted_text, target="a\n# b", scores=scores)
    return RENDERER.render(render_experiment_markdown(experiment))


@given(st.lists(st.sampled_from(MARKUP_FRAGMENTS)).map("".join).filter(str.strip))
def test_escape_markdown_with_markup_renders_as_original_text(text):
    for source in (escape_markdown(text), f"| {escape_markdown(text)} |\n|--|"):
        [inline_token] = [token for token in RENDERER.parse(source) if token.type == "inline"]
        [child_token] = inline_token.children
        assert child_token.type == "text"
        assert child_token.content.replace("\u2060", "") == text.strip()


def test_escape_markdown_with_urls_prevents_autolinks():
    html = RENDERER.render(escape_markdown("https://a.example WWW.a.example me@a.example"))
    assert not re.search(r"://|www\.|@\w", html, re.IGNORECASE)


def test_escape_markdown_with_github_syntax_disables_it():
    assert not re.search(r"@\w|#\d|GH-\d|:\w+:|(?<!\\)\$", escape_markdown("@team a/b#12 GH-3 :smile: $x$"))


def test_escape_markdown_with_plain_text_changes_nothing():
    text = "gpt-4.1_mini is worse: pass_rate 39.0% → 34.7% (−4.3 points); $0.01 → $0.02, a < b & c."
    assert escape_markdown(text) == text


def test_experiment_markdown_with_markup_in_names_adds_no_elements(experiment_html):
    expected_tags = {"h1", "p", "table", "thead", "tbody", "tr", "th", "td", "code"}
    assert set(re.findall(r"<(\w+)", experiment_html)) == expected_tags
    assert experiment_html.count("<h1>") == 1


def test_experiment_markdown_contains_metrics(experiment_html):
    assert {"75.0%", "3 of 4", "0.750 n=4", "$0.00008"} <= set(re.findall(r">([^<]+)</td>", experiment_html))
