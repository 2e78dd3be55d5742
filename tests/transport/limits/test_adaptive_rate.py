"""The state transitions of `AdaptiveRate`."""

from itertools import count

import pytest

from evalpond.transport.limits.adaptive_rate import (
    MAX_STEADY_RATE_LIMIT_ERRORS,
    RATE_SAFETY_FACTOR,
    AdaptiveRate,
    RateState,
)
from evalpond.transport.limits.quota import Permit

ACCEPTED_COUNT = 20


@pytest.fixture
def controller():
    return AdaptiveRate()


@pytest.fixture
def start_attempt(controller):
    sequence_numbers = count(1)

    def start_attempt(now):
        permit = Permit(next(sequence_numbers), now, 1, 0, None)
        controller.record_start(permit)
        return permit

    return start_attempt


@pytest.fixture
def trigger_block(controller, start_attempt):
    def trigger_block(now):
        """Start accepted attempts at time 0, then rate-limited ones at `now` until the limit is detected."""
        for _ in range(ACCEPTED_COUNT):
            start_attempt(0)
        for _ in range(10):
            controller.record_rate_limit(start_attempt(now), now, None)
            if controller.state is RateState.BLOCKED:
                return
        pytest.fail("the limit was not detected")

    return trigger_block


def test_single_429_keeps_probing(controller, start_attempt):
    controller.record_rate_limit(start_attempt(0), 0, None)
    assert controller.state is RateState.PROBING


def test_consecutive_429s_set_rate_below_accepted_rate(controller, trigger_block):
    trigger_block(0.5)
    assert controller.attempts_per_second == pytest.approx(RATE_SAFETY_FACTOR * ACCEPTED_COUNT)


def test_trial_after_block_enters_steady_state(controller, start_attempt, trigger_block):
    trigger_block(0.5)
    start_attempt(1.1)
    assert controller.state is RateState.STEADY


def test_trial_after_initial_burst_resumes_probing(controller, start_attempt, trigger_block):
    trigger_block(0.1)
    start_attempt(1.1)
    assert controller.state is RateState.PROBING


def test_rate_limited_trial_blocks_until_retry_after(controller, start_attempt, trigger_block):
    trigger_block(0.5)
    controller.record_rate_limit(start_attempt(2), now=2, retry_after_seconds=30)
    assert controller.state is RateState.BLOCKED
    assert controller.paused_until == 32


def test_steady_state_after_its_period_starts_probe(controller, start_attempt, trigger_block):
    trigger_block(0.5)
    start_attempt(1.1)
    start_attempt(60)
    assert controller.state is RateState.PROBING


def test_steady_state_with_scattered_429s_starts_probe(controller, start_attempt, trigger_block):
    trigger_block(0.5)
    for _ in range(MAX_STEADY_RATE_LIMIT_ERRORS + 1):
        permits = [start_attempt(1.1) for _ in range(10)]
        assert controller.state is RateState.STEADY
        controller.record_rate_limit(permits[-1], 1.1, None)
    assert controller.state is RateState.PROBING
