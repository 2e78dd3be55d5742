"""Estimates the request rate that an endpoint accepts from its HTTP 429 responses."""

import math
from collections import deque
from enum import Enum, auto
from itertools import islice, takewhile

from evalpond.transport.limits.quota import Permit

MAX_RECENT_PERMITS = 4096
# The likelihood ratio is computed over at most this many consecutive attempts.
MAX_TESTED_ATTEMPTS = 32
# Above this many attempts, the counts are halved, so that older attempts weigh less.
MAX_COUNTED_ATTEMPTS = 1000
# Without observations, one attempt in ten is assumed to get a 429 at random.
PRIOR_ATTEMPT_COUNT, PRIOR_RATE_LIMITED_COUNT = 10.0, 1.0
MIN_RANDOM_429_PROBABILITY, MAX_RANDOM_429_PROBABILITY = 0.03, 0.5
# The threshold is per attempt in the last second, because more attempts give more false positives.
LIKELIHOOD_RATIO_THRESHOLD_PER_RATE = 40
MIN_LIKELIHOOD_RATIO_THRESHOLD = 5 * LIKELIHOOD_RATIO_THRESHOLD_PER_RATE

# Below 1, because network jitter makes requests arrive less evenly than they are sent.
RATE_SAFETY_FACTOR = 0.99
# Added to the rate by each attempt while probing, so that the rate doubles in half a second.
PROBE_RATE_INCREMENT = 1.4
MAX_STEADY_RATE_LIMIT_ERRORS = 3
MIN_STEADY_SECONDS, MIN_STEADY_ATTEMPTS = 2, 10
INITIAL_BURST_SECONDS = 0.4
MAX_TRIAL_WAIT_SECONDS = 0.25
MAX_PAUSE_SECONDS = 8.0


class RateState(Enum):
    """The states of `AdaptiveRate`."""

    # Each attempt increases the rate.
    PROBING = auto()
    # The rate is held just below the measured limit.
    STEADY = auto()
    # The limit was reached. The next attempt is a trial that shows whether it still applies.
    BLOCKED = auto()


class AdaptiveRate:
    """A controller that increases the rate until it reaches the limit, then holds the accepted rate.

    It holds a rate just below the limit, not just above, because some servers count rate-limited
    attempts too. The transitions are:

        PROBING, STEADY -> BLOCKED  `RateLimitDetector` detects the limit, or a trial is rate limited.
        BLOCKED -> STEADY           The trial starts.
        BLOCKED -> PROBING          The trial starts, and the block came from the initial burst or from
                                    a trial during a probe.
        STEADY -> PROBING           The steady period ends, or a lower rate does not stop the 429s.
    """

    def __init__(self) -> None:
        self.state = RateState.PROBING
        self.attempts_per_second = math.inf
        self.paused_until = 0.0
        self._detector = RateLimitDetector()
        self._accepts_bursts = True

        self._measured_rate = 0.0
        self._min_rate = 0.0
        self._rate_before_probe = 0.0
        # Consecutive probes that left the rate unchanged.
        self._confirmation_count = 0

        self._steady_since = -math.inf
        self._steady_rate_limit_count = 0

        self._blocked_at = -math.inf
        self._state_after_block = RateState.PROBING
        # The last attempt that started before the limit was detected, or the last trial that failed since.
        self._last_blocked_sequence_number = -1

    @property
    def min_interval_seconds(self) -> float:
        """The minimum time between attempts.

        It is halved while the endpoint accepts bursts, because `_compute_capacity_time` limits each second.
        """
        return (0.5 if self._accepts_bursts else 1) / self.attempts_per_second

    def record_start(self, permit: Permit) -> None:
        self._detector.record_start(permit)
        now = permit.start_time
        if self.state is RateState.BLOCKED:
            # Wait for the trial's response before starting more attempts.
            self._pause_until(now + min((now - self._blocked_at) / 8, MAX_TRIAL_WAIT_SECONDS))
            self.state = self._state_after_block
        if self.state is RateState.PROBING:
            self.attempts_per_second += min(PROBE_RATE_INCREMENT, self.attempts_per_second / 2)
        elif now - self._steady_since > self._compute_steady_seconds():
            self._start_probe()
        else:
            self._pause_until(self._compute_capacity_time())

    def record_rate_limit(self, permit: Permit, now: float, retry_after_seconds: float | None) -> None:
        permit.is_rate_limited = True
        trial_sequence_number = self._last_blocked_sequence_number + 1
        if permit.sequence_number > trial_sequence_number:
            self._check_for_limit(permit, now)
        elif permit.sequence_number == trial_sequence_number:
            self._extend_block(permit, now, retry_after_seconds)
        elif self._detector.last_permit.start_time <= self._blocked_at:
            # This attempt was in flight when the rate was measured, and was counted as accepted.
            self._measure_rate()

    def _check_for_limit(self, permit: Permit, now: float) -> None:
        """Start a block if the 429s indicate a rate limit. Otherwise, decrease a steady rate."""
        self._detector.record_rate_limit(permit)
        if self._detector.is_limit_reached(after_sequence_number=self._last_blocked_sequence_number):
            self._start_block(now)
        elif self.state is RateState.STEADY:
            self._decrease_rate()

    def _decrease_rate(self) -> None:
        self._steady_rate_limit_count += 1
        self._accepts_bursts = False
        self.attempts_per_second = max(self.attempts_per_second - 1, 0.7 * self.attempts_per_second)
        if 0 < self._rate_before_probe < self.attempts_per_second:
            # The probe may have measured the endpoint's burst capacity, not its sustained rate.
            self.attempts_per_second = (self.attempts_per_second + self._rate_before_probe) / 2
        if self._steady_rate_limit_count > MAX_STEADY_RATE_LIMIT_ERRORS:
            # A lower rate did not stop the 429s, so the rate is not their cause.
            self.attempts_per_second = self._measured_rate
            self._start_probe()

    def _start_block(self, now: float) -> None:
        # The initial burst measures the endpoint's burst capacity, which may be far below its rate.
        elapsed_seconds = now - self._detector.recent_permits[0].start_time
        is_initial_burst = not self._measured_rate and elapsed_seconds < INITIAL_BURST_SECONDS
        if is_initial_burst:
            self._accepts_bursts = False
            self._detector.reset_counts()
        self.state = RateState.BLOCKED
        self._state_after_block = RateState.PROBING if is_initial_burst else RateState.STEADY
        self._blocked_at = now
        self._last_blocked_sequence_number = self._detector.last_permit.sequence_number
        self._min_rate = self._measured_rate / 2
        self._steady_rate_limit_count = 0
        self._measure_rate()

    def _extend_block(self, trial: Permit, now: float, retry_after_seconds: float | None) -> None:
        """Pause after a rate-limited `trial`. The attempt after it, which may have started, is the next."""
        self._last_blocked_sequence_number = trial.sequence_number
        self._pause_until(now + self._compute_block_pause_seconds(now, retry_after_seconds))
        self._steady_since = self.paused_until
        if trial is self._detector.last_permit:
            self.state, self._state_after_block = RateState.BLOCKED, self.state

    def _measure_rate(self) -> None:
        """Set the rate from the attempts that were accepted in the second before the block."""
        permits = self._detector.get_last_second_permits()
        accepted_count = sum(not permit.is_rate_limited for permit in permits)
        self._measured_rate = max(RATE_SAFETY_FACTOR * max(accepted_count, 1), self._min_rate)
        self.attempts_per_second = self._measured_rate
        if self._state_after_block is RateState.PROBING:
            self._rate_before_probe = self.attempts_per_second
        self._steady_since = self.paused_until = self._compute_capacity_time()

    def _start_probe(self) -> None:
        self._confirmation_count = self._confirmation_count + 1 if self._is_rate_confirmed() else 0
        self._rate_before_probe = self.attempts_per_second
        self.state = RateState.PROBING

    def _is_rate_confirmed(self) -> bool:
        """Return whether the last probe left the rate unchanged, within the sampling error of a count."""
        difference = abs(self.attempts_per_second - self._rate_before_probe)
        return difference < math.sqrt(self.attempts_per_second) / 2

    def _compute_steady_seconds(self) -> float:
        """Return the time until the next probe, which grows while probes confirm the rate."""
        multiplier = (16 if self._confirmation_count else 4) if self._is_rate_confirmed() else 1
        return multiplier * max(MIN_STEADY_SECONDS, MIN_STEADY_ATTEMPTS / self.attempts_per_second)

    def _compute_capacity_time(self) -> float:
        """Return when the last second has fewer attempts than the rate, including rate-limited ones."""
        permits = self._detector.recent_permits
        capacity = min(max(round(self.attempts_per_second / RATE_SAFETY_FACTOR), 1), len(permits))
        return permits[-capacity].start_time + capacity / self.attempts_per_second

    def _compute_block_pause_seconds(self, now: float, retry_after_seconds: float | None) -> float:
        """Return the pause before the next trial, which grows with the duration of the block."""
        # A Retry-After of one second is often a shorter time rounded up, so it is only an upper bound.
        if retry_after_seconds and retry_after_seconds > 1:
            return retry_after_seconds
        pause_seconds = max(1 / self.attempts_per_second, (now - self._blocked_at) / 2)
        return min(pause_seconds, retry_after_seconds or MAX_PAUSE_SECONDS)

    def _pause_until(self, resume_time: float) -> None:
        self.paused_until = max(self.paused_until, resume_time)


class RateLimitDetector:
    """A test that distinguishes the 429s of a rate limit from those that occur at random, at any rate.

    A 429 arrives much sooner than an output, so an attempt counts as accepted until it is rate limited.
    """

    def __init__(self) -> None:
        self.recent_permits: deque[Permit] = deque(maxlen=MAX_RECENT_PERMITS)
        self._last_rate_limited_sequence_number = 0
        self._attempt_count = PRIOR_ATTEMPT_COUNT
        self._rate_limited_count = PRIOR_RATE_LIMITED_COUNT

    @property
    def last_permit(self) -> Permit:
        return self.recent_permits[-1]

    def reset_counts(self) -> None:
        self._attempt_count = PRIOR_ATTEMPT_COUNT
        self._rate_limited_count = PRIOR_RATE_LIMITED_COUNT

    def record_start(self, permit: Permit) -> None:
        self.recent_permits.append(permit)
        self._attempt_count += 1
        if self._attempt_count > MAX_COUNTED_ATTEMPTS:
            self._attempt_count /= 2
            self._rate_limited_count /= 2

    def record_rate_limit(self, permit: Permit) -> None:
        self._rate_limited_count += 1
        self._last_rate_limited_sequence_number = max(
            self._last_rate_limited_sequence_number, permit.sequence_number
        )

    def get_last_second_permits(self) -> list[Permit]:
        """Return the permits that started within a second of the last one, newest first."""
        window_start = self.last_permit.start_time - 1
        return list(takewhile(lambda permit: permit.start_time > window_start, reversed(self.recent_permits)))

    def is_limit_reached(self, after_sequence_number: int) -> bool:
        """Return whether the 429s among the attempts after `after_sequence_number` indicate a rate limit."""
        ratio = self._compute_likelihood_ratio(after_sequence_number)
        if ratio <= MIN_LIKELIHOOD_RATIO_THRESHOLD:
            return False
        return ratio > LIKELIHOOD_RATIO_THRESHOLD_PER_RATE * len(self.get_last_second_permits())

    def _compute_likelihood_ratio(self, after_sequence_number: int) -> float:
        """Return the highest likelihood ratio of a rate limit to random 429s, over the latest attempts.

        The rate-limit hypothesis is that half of the attempts without a random 429 are rate limited too.
        """
        # Attempts after the last 429 may not have a response yet.
        pending_count = self.last_permit.sequence_number - self._last_rate_limited_sequence_number
        max_length = min(self._last_rate_limited_sequence_number - after_sequence_number, MAX_TESTED_ATTEMPTS)
        permits = islice(reversed(self.recent_permits), pending_count, pending_count + max_length)
        max_ratio, rate_limited_count = 1.0, 0
        for length, permit in enumerate(permits, 1):
            rate_limited_count += permit.is_rate_limited
            previous_attempt_count = max(self._attempt_count - length, PRIOR_ATTEMPT_COUNT)
            previous_fraction = (self._rate_limited_count - rate_limited_count) / previous_attempt_count
            probability = min(max(previous_fraction, MIN_RANDOM_429_PROBABILITY), MAX_RANDOM_429_PROBABILITY)
            max_ratio = max(max_ratio, (1 + 1 / probability) ** rate_limited_count / 2**length)
        return max_ratio
