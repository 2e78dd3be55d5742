"""Agreement between two raters, and the calibration record that compares a judge with human labels."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import sqrt
from typing import Any

from evalpond.core.serialization import compute_fingerprint, encode_json
from evalpond.core.summary import Interval
from evalpond.stats.intervals import Z_95, clip_interval, compute_wilson_interval

type RatingPair = tuple[str, str]
"""The first and the second rater's ratings of one example."""

# Spread evenly over the contingency table for kappa's interval, so that perfect agreement in a small
# sample does not give an interval of zero width.
_PSEUDO_COUNT = 4


@dataclass(kw_only=True)
class Agreement:
    """The agreement over `n` pairs of ratings. `kappa` is None if all ratings are of a single class."""

    n: int
    agreed: int
    agreement: float
    agreement_ci: Interval
    kappa: float | None
    kappa_ci: Interval | None


@dataclass(kw_only=True)
class Disagreement:
    """An example on which the judge's verdict differs from the human label."""

    example_id: str
    label: str
    verdict: str
    score: float
    reason: str | None
    input: str
    output: str
    baseline_output: str | None


@dataclass(kw_only=True)
class Calibration(Agreement):
    """A judge's agreement with human labels, over the `n` labeled examples that got a verdict.

    A positive is a pass, or for `pairwise` a win for the candidate. The field names are stored.
    """

    calibration_id: str
    created_at: str
    suite: str
    dataset_version: str
    evaluator: str
    judge_hash: str
    config: dict[str, Any]
    label: str
    # The names of the inputs in the judge's prompt.
    inputs: list[str]
    unlabelled: int
    errors: int
    positives: int
    true_positive_rate: float | None
    true_positive_rate_ci: Interval | None
    negatives: int
    true_negative_rate: float | None
    true_negative_rate_ci: Interval | None
    threshold: float | None = None
    best_threshold: float | None = None
    best_threshold_agreement: float | None = None
    # For `pairwise`: the agreement of each order with the labels, and of the two orders with each other.
    given_order: Agreement | None = None
    swapped_order: Agreement | None = None
    between_orders: Agreement | None = None
    cost_usd: float | None
    disagreements: list[Disagreement]


def compute_agreement(ratings: Sequence[RatingPair]) -> Agreement:
    """Return the agreement rate and Cohen's kappa of `ratings`, which is not empty, with 95% intervals."""
    n, counts = len(ratings), Counter(ratings)
    agreed_count = sum(first == second for first, second in ratings)
    classes = sorted({rating for pair in counts for rating in pair})
    kappa = kappa_ci = None
    if len(classes) > 1:
        kappa, _ = compute_kappa_with_standard_error(counts)
        cell_pseudo_count = _PSEUDO_COUNT / len(classes) ** 2
        smoothed_counts = {pair: counts[pair] + cell_pseudo_count for pair in product(classes, classes)}
        center, standard_error = compute_kappa_with_standard_error(smoothed_counts)
        half_width = Z_95 * standard_error
        kappa_ci = clip_interval((min(kappa, center - half_width), max(kappa, center + half_width)), -1, 1)
    return Agreement(
        n=n,
        agreed=agreed_count,
        agreement=agreed_count / n,
        agreement_ci=compute_wilson_interval(agreed_count / n, n),
        kappa=kappa,
        kappa_ci=kappa_ci,
    )


def compute_kappa_with_standard_error(counts: Mapping[RatingPair, float]) -> tuple[float, float]:
    """Return Cohen's kappa for `counts`, and its large-sample standard error by the delta method."""
    n = sum(counts.values())
    proportions = {pair: count / n for pair, count in counts.items()}
    classes = {rating for pair in proportions for rating in pair}
    first_marginals, second_marginals = (
        {
            rating: sum(proportions[pair] for pair in proportions if pair[rater] == rating)
            for rating in classes
        }
        for rater in (0, 1)
    )
    chance_agreement = sum(first_marginals[rating] * second_marginals[rating] for rating in classes)
    observed_agreement = sum(proportions.get((rating, rating), 0) for rating in classes)
    kappa = (observed_agreement - chance_agreement) / (1 - chance_agreement)
    influences = {
        (first, second): (first == second) - (1 - kappa) * (second_marginals[first] + first_marginals[second])
        for first, second in proportions
    }
    mean = sum(proportions[pair] * influence for pair, influence in influences.items())
    variance = sum(proportions[pair] * (influence - mean) ** 2 for pair, influence in influences.items())
    return kappa, sqrt(variance / n) / (1 - chance_agreement)


def find_best_threshold(
    labeled_scores: Sequence[tuple[float, bool]], current_threshold: float
) -> tuple[float, float]:
    """Return the threshold that agrees with the most labels, and its agreement rate.

    Args:
        labeled_scores: Pairs of a score from 0 to 1 and whether its label is a pass.
        current_threshold: Among equally good thresholds, the closest to this one is returned.
    """
    agreed_counts = {
        current_threshold: sum((score >= current_threshold) == is_pass for score, is_pass in labeled_scores)
    }
    sorted_scores = sorted(labeled_scores)
    next_scores = [*(score for score, _ in sorted_scores[1:]), 1.0]
    agreed_count = agreed_counts.setdefault(0.0, sum(is_pass for _, is_pass in sorted_scores))
    for (score, is_pass), next_score in zip(sorted_scores, next_scores, strict=True):
        agreed_count += -1 if is_pass else 1
        if next_score > score:
            agreed_counts.setdefault(round((score + next_score) / 2, 12), agreed_count)
    best_threshold = max(
        agreed_counts, key=lambda threshold: (agreed_counts[threshold], -abs(threshold - current_threshold))
    )
    return best_threshold, agreed_counts[best_threshold] / len(labeled_scores)


def compute_judge_hash(config: dict[str, Any]) -> str:
    """Return a hash of an evaluator's `config` that ignores its name.

    Key order and number types are normalized, so a stored `config` has the same hash as a new one.
    """
    normalized_config = json.loads(encode_json(config | {"name": None}), parse_int=float)
    return compute_fingerprint(json.dumps(normalized_config, sort_keys=True))
