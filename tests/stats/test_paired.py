from math import sqrt

import numpy
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import special, stats

from evalpond.stats import paired
from evalpond.stats.intervals import SampleStats

counts = st.integers(0, 20) | st.integers(0, 50_000)
difference_lists = st.lists(
    st.integers(-100, 100).map(lambda percent: percent / 100), min_size=2, max_size=40
)


@given(counts, counts, counts)
def test_mcnemar_p_value_matches_binomial_test(improved, regressed, tie_count):
    assume(improved + regressed)
    result = paired.run_mcnemar_test(improved, regressed, improved + regressed + tie_count)
    expected = stats.binomtest(improved, improved + regressed).pvalue
    assert result.p_value == pytest.approx(expected, rel=1e-6, abs=1e-250)


@given(counts, counts, counts)
def test_mcnemar_interval_matches_bonett_price(improved, regressed, tie_count):
    assume(improved + regressed)
    n = improved + regressed + tie_count
    # Bonett and Price's interval is the Wald interval after adding one improvement and one regression.
    padded_differences = numpy.repeat([1, -1, 0], [improved + 1, regressed + 1, tie_count])
    low, high = stats.norm.interval(0.95, padded_differences.mean(), sqrt(padded_differences.var() / (n + 2)))
    result = paired.run_mcnemar_test(improved, regressed, n)
    assert result.ci == pytest.approx((max(low, -1), min(high, 1)), abs=1e-9)


@given(difference_lists)
def test_bounded_t_test_matches_scipy_on_padded_differences(differences):
    expected = stats.ttest_1samp([*differences, -1, 1], 0)
    low, high = expected.confidence_interval()
    result = paired.run_bounded_t_test(SampleStats.from_values(differences))
    assert result.ci == pytest.approx((max(low, -1), min(high, 1)), abs=1e-6)
    assert result.p_value == pytest.approx(expected.pvalue, abs=1e-6)


@given(difference_lists.filter(lambda differences: len(set(differences)) > 1))
def test_paired_t_test_matches_scipy(differences):
    expected = stats.ttest_1samp(differences, 0)
    result = paired.run_paired_t_test(SampleStats.from_values(differences))
    assert result.ci == pytest.approx(tuple(expected.confidence_interval()), abs=1e-6)
    assert result.p_value == pytest.approx(expected.pvalue, abs=1e-6)


def test_holm_correction_returns_adjusted_p_values_in_input_order():
    assert paired.apply_holm_correction([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@given(st.lists(st.sampled_from([-1, 0, 1]), max_size=200))
def test_sequential_p_value_is_reciprocal_of_max_evidence(differences):
    sequential_test, evidence_values = paired.SequentialTest(), [1]
    for count, difference in enumerate(differences, 1):
        sequential_test.add(difference)
        improved, regressed = differences[:count].count(1), differences[:count].count(-1)
        beta_ratio = special.beta(2 + improved, 2 + regressed) / special.beta(2, 2)
        evidence_values.append(2.0 ** (improved + regressed) * beta_ratio)
    assert sequential_test.p_value == pytest.approx(1 / max(evidence_values))


@pytest.mark.parametrize("n", [20, 200, 2000])
def test_min_detectable_difference_with_zero_variance_has_about_80_percent_power(n):
    difference = paired.compute_min_detectable_difference(0, n)
    undetected_counts = [count for count in range(20) if paired.run_mcnemar_test(0, count, n).p_value >= 0.05]
    assert 0.1 < sum(stats.binom.pmf(undetected_counts, n, difference)) < 0.25
