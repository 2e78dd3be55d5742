import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalpond.stats.agreement import compute_agreement, compute_kappa_with_standard_error, find_best_threshold


def test_kappa_standard_error_in_large_sample_matches_jackknife():
    counts = {("a", "a"): 4000, ("a", "b"): 900, ("b", "a"): 300, ("b", "b"): 2000, ("b", "c"): 500}
    kappa, standard_error = compute_kappa_with_standard_error(counts)
    leave_one_out_kappas = {
        pair: compute_kappa_with_standard_error(counts | {pair: counts[pair] - 1})[0] for pair in counts
    }
    jackknife_variance = sum(counts[pair] * (leave_one_out_kappas[pair] - kappa) ** 2 for pair in counts)
    assert standard_error**2 == pytest.approx(jackknife_variance, rel=10 / sum(counts.values()))


def test_perfect_agreement_in_small_sample_has_wide_kappa_interval():
    agreement = compute_agreement([("a", "a"), ("b", "b")] * 5)
    assert agreement.kappa == 1
    assert agreement.kappa_ci[0] < 0.5


def test_agreement_with_single_class_has_no_kappa():
    assert compute_agreement([("a", "a")] * 5).kappa is None


@given(st.lists(st.tuples(st.integers(0, 10).map(lambda tenths: tenths / 10), st.booleans()), min_size=1))
def test_find_best_threshold_maximizes_agreement(labeled_scores):
    def compute_agreement_rate(threshold):
        return sum((score >= threshold) == is_pass for score, is_pass in labeled_scores) / len(labeled_scores)

    best_threshold, agreement_rate = find_best_threshold(labeled_scores, 0.5)
    assert agreement_rate == compute_agreement_rate(best_threshold)
    assert agreement_rate == max(compute_agreement_rate(step / 20) for step in range(21))
