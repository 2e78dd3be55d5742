import json
import random
from pathlib import Path
from types import SimpleNamespace

import pytest
from sklearn import metrics

from evalpond.core.errors import BadInput
from evalpond.evaluators import classification
from support.cli import invoke_cli, query_rows, write_suite
from support.shared_project import enter_shared_project

LABELS = ["spam", "not spam", "<b>items</b>"]
MATRIX_COLUMNS = [*LABELS, "(no label)"]


@pytest.mark.parametrize(
    ("output_text", "expected_label"),
    [
        ("**Spam**.", "spam"),
        ("This is not spam.", "not spam"),
        ("spam or not spam", None),
        ("spammy", None),
        ("It isn't spam", "not spam"),
        ("not_spam", "not spam"),
        ("**Not Spam**\n\nIt has no typical spam features.", "not spam"),
        ("This is not a spam message.", None),
        ("", None),
    ],
)
def test_classification_extracts_label_from_prose(score, output_text, expected_label):
    result = score(classification(LABELS), output_text, "spam")
    assert result.metadata["statistics"]["predicted"] == expected_label


@pytest.mark.parametrize(
    ("output_text", "expected_label"),
    [
        ("Positive. There is nothing negative here.", "positive"),
        ("It isn't negative or neutral; it's positive.", "positive"),
        ("It has some negative words.\n\n**Label:** positive", "positive"),
        ('{"reason": "no negative words", "sentiment": "positive"}', "positive"),
        ("I'd classify this as positive, despite a negative start.", "positive"),
        ("It is **positive**. 'Bad' would be negative, but is negated.", "positive"),
        ("Yes, there is no doubt.", "yes"),
        ("No it isn't", "no"),
        ("I have no idea.", None),
        ("positive, negative, neutral", None),
        ("Answer: positive or neutral", None),
        ("Positive: 0.1\nNegative: 0.9", None),
        ("Neutral is wrong.", None),
    ],
)
def test_classification_ignores_labels_in_explanation(score, output_text, expected_label):
    result = score(classification(["positive", "negative", "neutral", "yes", "no"]), output_text, "yes")
    assert result.metadata["statistics"]["predicted"] == expected_label


def test_classification_with_reference_outside_labels_raises_bad_input(score):
    with pytest.raises(BadInput, match="not among the labels"):
        score(classification(LABELS), "spam", "ham")


@pytest.fixture(scope="module", params=[LABELS, None], ids=["with labels", "without labels"])
def classification_run(request, tmp_path_factory):
    """The true and predicted labels of a run with wrong, unlabeled and missing outputs, and its results."""
    rng = random.Random(1)
    true_labels = [rng.choice(LABELS) for _ in range(60)]
    output_texts = [rng.choice([label, label, rng.choice(LABELS), "no idea", None]) for label in true_labels]
    output_rows = [{"id": f"e{index}", "output": text} for index, text in enumerate(output_texts) if text]
    with enter_shared_project(tmp_path_factory):
        Path("outputs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in output_rows))
        write_suite(
            examples=[
                {"id": f"e{index}", "input": "?", "reference": label, "tags": [f"t{index % 2}"]}
                for index, label in enumerate(true_labels)
            ],
            evaluators=[{"type": "classification", "name": "kind", "labels": request.param}],
            targets={"recorded": {"outputs": "outputs.jsonl"}},
        )
        summary = invoke_cli("run", "suite.yaml", "--json").json
        return SimpleNamespace(
            true_labels=true_labels,
            predicted_labels=[text if text in LABELS else "(no label)" for text in output_texts],
            dataset_metrics=summary["experiments"][0]["dataset_metrics"]["kind"],
            tag_f1_rows=query_rows(
                "SELECT mean, n FROM metrics WHERE metric = 'kind.macro_f1' AND tag = 't0'"
            ),
            confusion_rows=query_rows(
                """SELECT (details ->> '$.spam.spam')::INT AS true_positives
                FROM metrics WHERE metric = 'kind.confusion' AND tag IS NULL"""
            ),
            report_html=Path(summary["report"]).read_text("utf-8"),
            show_stdout=invoke_cli("show", summary["run_id"]).stdout,
        )


def compute_expected_matrix(run):
    matrix = metrics.confusion_matrix(run.true_labels, run.predicted_labels, labels=MATRIX_COLUMNS)
    return matrix[: len(LABELS)].tolist()


@pytest.mark.xdist_group("classification")
class TestDatasetMetrics:
    def test_confusion_matrix_matches_scikit_learn(self, classification_run):
        confusion = classification_run.dataset_metrics["confusion"]
        matrix = [[confusion[row][column] for column in MATRIX_COLUMNS] for row in LABELS]
        assert matrix == compute_expected_matrix(classification_run)

    def test_scalar_metrics_match_scikit_learn(self, classification_run):
        label_lists = classification_run.true_labels, classification_run.predicted_labels
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            *label_lists, labels=LABELS, average="macro"
        )
        accuracy = metrics.accuracy_score(*label_lists)
        scalar_metrics = dict(classification_run.dataset_metrics)
        del scalar_metrics["confusion"]
        assert scalar_metrics == pytest.approx(
            {"accuracy": accuracy, "precision": precision, "recall": recall, "macro_f1": f1}
        )

    def test_metrics_view_has_macro_f1_by_tag(self, classification_run):
        label_lists = classification_run.true_labels[::2], classification_run.predicted_labels[::2]
        expected_f1 = metrics.f1_score(*label_lists, labels=LABELS, average="macro")
        assert classification_run.tag_f1_rows == [{"mean": pytest.approx(expected_f1), "n": 30}]

    def test_metrics_view_has_confusion_matrix_in_details(self, classification_run):
        expected_count = compute_expected_matrix(classification_run)[0][0]
        assert classification_run.confusion_rows == [{"true_positives": expected_count}]

    def test_report_shows_metrics(self, classification_run):
        assert "Confusion matrix of kind" in classification_run.report_html
        assert "kind macro F1" in classification_run.report_html

    def test_report_escapes_labels(self, classification_run):
        assert '<th scope="col">&lt;b&gt;items&lt;/b&gt;</th>' in classification_run.report_html

    def test_show_command_prints_metrics(self, classification_run):
        assert "kind macro F1" in classification_run.show_stdout
