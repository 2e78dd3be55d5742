import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evalpond.stats.intervals import (
    SampleStats,
    compute_beta_cdf,
    compute_mean_interval,
    compute_t_critical_value,
    compute_t_p_value,
    compute_wilson_interval,
)

sample_sizes = st.integers(1, 30) | st.integers(1, 1_000_000)
value_lists = st.lists(st.integers(-1000, 1000), min_size=2, max_size=30)


@given(st.floats(0, 1), sample_sizes, sample_sizes)
def test_beta_cdf_matches_scipy(quantile, a, b):
    x = stats.beta.ppf(round(quantile, 6), a / 2, b / 2)
    assert compute_beta_cdf(x, a / 2, b / 2) == pytest.approx(stats.beta.cdf(x, a / 2, b / 2), abs=1e-7)


@given(st.floats(-30, 30), sample_sizes)
def test_t_p_value_matches_scipy(t, degrees_of_freedom):
    expected = 2 * stats.t.sf(abs(t), degrees_of_freedom)
    assert compute_t_p_value(t, degrees_of_freedom) == pytest.approx(expected, rel=1e-4)


@given(sample_sizes)
def test_t_critical_value_matches_scipy(degrees_of_freedom):
    expected = stats.t.ppf(0.975, degrees_of_freedom)
    assert compute_t_critical_value(degrees_of_freedom) == pytest.approx(expected, rel=1e-7)


@given(st.floats(0, 1), sample_sizes)
def test_wilson_interval_matches_scipy(rate, n):
    passed_count = round(rate * n)
    expected = stats.binomtest(passed_count, n).proportion_ci(method="wilson")
    assert compute_wilson_interval(passed_count / n, n) == pytest.approx(tuple(expected))


@given(value_lists, value_lists)
def test_mean_interval_of_pooled_samples_matches_scipy(first_values, second_values):
    values = first_values + second_values
    mean = stats.tmean(values)
    half_width = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    pooled_sample = SampleStats.from_values(first_values) + SampleStats.from_values(second_values)
    interval = compute_mean_interval(pooled_sample, is_binary=False, is_bounded=False)
    assert interval == pytest.approx((mean - half_width, mean + half_width), abs=1e-6)


def test_mean_interval_of_single_unbounded_value_is_none():
    assert compute_mean_interval(SampleStats.from_values([7]), is_binary=False, is_bounded=False) is None


def test_mean_interval_of_identical_bounded_values_is_wide():
    low, high = compute_mean_interval(SampleStats.from_values([0.9] * 5), is_binary=False, is_bounded=True)
    assert 0 <= low < 0.7
    assert 0.9 < high <= 1
