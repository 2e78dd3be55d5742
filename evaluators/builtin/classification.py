"""The `classification` evaluator with its dataset-level metrics, and the extraction of labels from text."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from statistics import fmean
from typing import Any

from evalpond.core.errors import BadInput
from evalpond.core.types import Example, Score
from evalpond.evaluators.base import (
    Evaluator,
    EvaluatorContext,
    ExpectedValueList,
    get_expected_texts,
    require_reference,
)
from evalpond.evaluators.text_utils import fold_case, fold_case_and_punctuation, quote_text

NO_LABEL = "(no label)"
# With more labels, the references are free text, and the matrix would be as large as the dataset.
MAX_CONFUSION_MATRIX_LABELS = 200
_MAX_PREDICTED_LABEL_LENGTH = 200

_WORD_JOINER = re.compile(r"(?<=[^\W_])(?:\\?_|-)(?=[^\W_])")
_WORD_CHARACTER_RANGES = "a-z0-9_à-ӿ"
# "No idea" does not mention the label "no".
_NOT_A_DETERMINER = r"(?!(?<=\bno) (?!(?:because|since|it|i|is|or|and)\b)[a-z])"
_MARKUP_CHARACTER = r"""[\s*`"'#>\[(]"""
_MARKUP = re.compile(f"{_MARKUP_CHARACTER}*")
_LABEL_STATEMENT = re.compile(
    r"\b(?:(?:label|answer|class|classification|category|sentiment|intent|verdict|topic)"
    rf"{_MARKUP_CHARACTER}{{0,4}}(?::|=|is:?|>|\n)|(?:classif|label|categori[sz])\w* (?:\w+ ){{0,2}}as"
    rf"|is \*\*){_MARKUP_CHARACTER}*$"
)
_END_OF_CLAUSE = re.compile(r"""[*`"'\])]{0,4}(?:[.!,;。}<]| *\n| [-—–(]|—| because| since|$)""")
_LIST_SEPARATOR = re.compile(r"""[\s*`"',/-]*(?:(?:or|and)(?: maybe| possibly)?[\s*`"']+)?""")
_OR_SEPARATOR = re.compile(r"\** n?or \**")
_NEGATION_BEFORE = re.compile(r"\b(?:not|non|neither|than) \**(?:an? |very )?$")
_NEGATION_AFTER = re.compile(r"\** is (?:wrong|incorrect|not (?:the |correct|right))")


class Classification(Evaluator):
    """Passes if the output's label equals the reference. It also reports standard classifier metrics."""

    type = "classification"
    has_dataset_metrics = True
    positional_option = "labels"

    labels: ExpectedValueList = None

    def validate_example(self, example: Example) -> None:
        self._get_expected_label(example)

    def extract_counts(self, statistics: Any) -> Iterable[tuple[Hashable, int]]:
        return [((statistics["expected"], statistics["predicted"]), 1)]

    def compute_dataset_metrics(self, totals: Mapping[Any, int]) -> dict[str, Any]:
        """Return the accuracy, the macro-averaged precision, recall and F1, and the confusion matrix.

        The averages are over the references' labels, so that no output can change the set of labels.
        """
        expected_counts, predicted_counts = Counter[str](), Counter[str]()
        for (expected_label, predicted_label), count in totals.items():
            expected_counts[expected_label] += count
            predicted_counts[predicted_label] += count
        labels = list(expected_counts)
        true_positives = {label: totals.get((label, label), 0) for label in labels}
        return {
            "accuracy": sum(true_positives.values()) / expected_counts.total(),
            "precision": fmean(true_positives[label] / (predicted_counts[label] or 1) for label in labels),
            "recall": fmean(true_positives[label] / expected_counts[label] for label in labels),
            "macro_f1": fmean(
                2 * true_positives[label] / (expected_counts[label] + predicted_counts[label])
                for label in labels
            ),
            "confusion": _build_confusion_matrix(totals, self.labels or sorted(labels)),
        }

    def _score_sync(self, output_text: str, context: EvaluatorContext) -> Score:
        expected_label = self._get_expected_label(context.example)
        predicted_label = self._extract_predicted_label(output_text)
        prediction = (
            quote_text(predicted_label)
            if predicted_label
            else f"no single label in {quote_text(output_text)}"
        )
        reason = f"expected {quote_text(expected_label)}, got {prediction}"
        metadata = {"statistics": {"expected": expected_label, "predicted": predicted_label}}
        return Score(float(predicted_label == expected_label), reason=reason, metadata=metadata)

    @cached_property
    def _extractor(self) -> LabelExtractor:
        return LabelExtractor(self.labels or ())

    def _get_expected_label(self, example: Example) -> str:
        require_reference(example, self.name, "remove the example")
        reference, *other_references = get_expected_texts(None, example, self.name)
        if other_references:
            raise BadInput(f"{self.name!r} takes one label for each example, and this has several. Keep one.")
        if self.labels is None:
            return normalize_label(reference)
        if (label := self._extractor.match_exact(reference)) is None:
            raise BadInput(
                f"the reference {quote_text(reference)} is not among the labels of {self.name!r}. Add it."
            )
        return label

    def _extract_predicted_label(self, output_text: str) -> str | None:
        if self.labels is None:
            return normalize_label(output_text)[:_MAX_PREDICTED_LABEL_LENGTH] or None
        return self._extractor.extract(output_text)


class LabelExtractor:
    """Finds which one of a fixed set of labels a text gives."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._labels_by_normalized_text = {normalize_label(label): label for label in labels}

    def match_exact(self, text: str) -> str | None:
        """Return the label that equals the whole of `text` after normalization, or None."""
        normalized_text = normalize_label(text)
        label = self._labels_by_normalized_text.get(normalized_text)
        return label or self._labels_by_spelling.get(_normalize_spelling(normalized_text))

    def extract(self, output_text: str) -> str | None:
        """Return the label that `output_text` gives, or None if it gives none or several.

        In order of precedence, that is the whole text, the last label in a statement such as "Label: spam",
        the leading label, or the only label that is mentioned and not negated.
        """
        if (label := self.match_exact(output_text)) or not self._labels_by_spelling:
            return label
        text = _normalize_spelling(output_text)
        mentions = list(self._mention_pattern.finditer(text))
        candidates: list[re.Match[str]] = []
        stated_match = leading_match = None
        is_negated = False
        for previous_match, match, next_match in zip(
            [None, *mentions], mentions, [*mentions[1:], None], strict=False
        ):
            start, end = match.span()
            continues_list = previous_match and _LIST_SEPARATOR.fullmatch(text, previous_match.end(), start)
            continues_negation = (
                previous_match and is_negated and _OR_SEPARATOR.fullmatch(text, previous_match.end(), start)
            )
            is_negated = bool(continues_negation or _NEGATION_BEFORE.search(text, max(start - 16, 0), start))
            if is_negated or _NEGATION_AFTER.match(text, end):
                continue
            candidates.append(match)
            if continues_list or (next_match and _LIST_SEPARATOR.fullmatch(text, end, next_match.start())):
                continue
            if _END_OF_CLAUSE.match(text, end):
                is_stated = _LABEL_STATEMENT.search(text, max(start - 48, 0), start)
                stated_match = match if is_stated else stated_match
                leading_match = match if _MARKUP.fullmatch(text, 0, start) else leading_match
        best_match = stated_match or leading_match
        spellings = {best_match[0]} if best_match else {match[0] for match in candidates}
        return self._labels_by_spelling[spellings.pop()] if len(spellings) == 1 else None

    @cached_property
    def _labels_by_spelling(self) -> dict[str, str]:
        return {_normalize_spelling(text): label for text, label in self._labels_by_normalized_text.items()}

    @cached_property
    def _mention_pattern(self) -> re.Pattern[str]:
        # The longest label comes first, so that "spam report" is not matched as "spam".
        alternatives = "|".join(map(re.escape, sorted(self._labels_by_spelling, key=len, reverse=True)))
        return re.compile(
            rf"(?<![{_WORD_CHARACTER_RANGES}])(?<!\d\.)(?:{alternatives})"
            rf"(?![{_WORD_CHARACTER_RANGES}]|\.\d){_NOT_A_DETERMINER}"
        )


def normalize_label(text: str) -> str:
    """Fold the case of `text`, and strip surrounding quotes, emphasis and final punctuation."""
    text = fold_case(text).strip()
    return text.lstrip("\"'`*“").rstrip("\"'`*”.!。") or text


def _normalize_spelling(text: str) -> str:
    """Rewrite `text` so that `not_spam`, "not-spam" and "isn't spam" all contain "not spam"."""
    return _WORD_JOINER.sub(" ", fold_case_and_punctuation(text)).replace("n't", " not")


def _build_confusion_matrix(totals: Mapping[Any, int], labels: list[str]) -> dict[str, dict[str, int]] | None:
    """Return counts by expected label and then by predicted label, or None if there are too many labels."""
    if len(labels) > MAX_CONFUSION_MATRIX_LABELS:
        return None
    matrix = {label: dict.fromkeys([*labels, NO_LABEL], 0) for label in labels}
    for (expected_label, predicted_label), count in totals.items():
        matrix[expected_label][predicted_label if predicted_label in matrix else NO_LABEL] += count
    return matrix
