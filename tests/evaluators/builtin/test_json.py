import pytest

from evalpond import evaluators as ev


@pytest.mark.parametrize("output_text", ["NaN", "{'a': 1}", '{"a": 1} Done!', '```json\n{"a": 1}\n```'])
def test_json_with_non_strict_json_fails(score, output_text):
    assert score("json", output_text).passed is False


@pytest.mark.parametrize(
    "output_text",
    [
        "```json\n{}\n```",
        'Here:\n```JSON\n{"a":1}\n```\nDone',
        '```json {"a":1}```',
        '```json\n{"a":"```x```"}\n```',
        "[Result]\n```json\n{}\n```",
        '```json\n{"a":1}\n```\nUse it so:\n```python\nload()\n```',
        '```python\nload()\n```\ngives\n```json\n{"a":1}\n```',
    ],
)
def test_json_with_allow_fence_passes_single_json_block(score, output_text):
    assert score(ev.json(allow_fence=True), output_text).passed is True


@pytest.mark.parametrize("output_text", ["```\n1\n```\nor\n```json\n2\n```", "```python\n[1]\n```"])
def test_json_with_allow_fence_fails_without_single_json_block(score, output_text):
    assert score(ev.json(allow_fence=True), output_text).passed is False


@pytest.mark.parametrize(
    "reference", [{"a": True, "b": {"c": [1, "x"]}}, '{"a": true, "b": {"c": [1, "x"]}}']
)
@pytest.mark.parametrize(
    ("output_text", "expected_score"),
    [
        ('{"b": {"c": [1.0, "x"]}, "a": true}', 1),
        ('{"a": 1, "b": {"c": [1, "x"]}}', 2 / 3),
        ('{"a": true, "b": null}', 1 / 3),
        ('{"a": true, "b": {"c": [1, "x"]}, "d": 0}', 3 / 4),
        ("{}", 0),
        ("no", 0),
    ],
)
def test_json_match_scores_fraction_of_matching_fields(score, output_text, reference, expected_score):
    result = score("json_match", output_text, reference)
    assert result.score == pytest.approx(expected_score)
    assert result.passed is (expected_score == 1)


@pytest.mark.parametrize("output_text", ['Here it is: {"a": 1}.', '`{"a": 1}`', '```js\n{"a": 1}\n```'])
def test_json_match_with_json_in_prose_passes(score, output_text):
    assert score(ev.json_match({"a": 1}), output_text).passed is True


@pytest.mark.parametrize("output_text", ['{"a": 1} or {"a": 2}', 'Here: [{"a": 1}', '{"b": {"a": 1}'])
def test_json_match_with_ambiguous_or_unclosed_json_fails(score, output_text):
    assert score(ev.json_match({"a": 1}), output_text).passed is False
