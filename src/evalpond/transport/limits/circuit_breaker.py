"""Distinguishes an endpoint's outage from intermittent failures, and from failures of a few examples."""

import math

MIN_OUTAGE_FAILED_CALLS = 8
FIRST_SUCCESS_TIMEOUT_SECONDS = 5.0
OUTAGE_TIMEOUT_SECONDS = 30.0
# Over a minute, because most rate limits reset every minute.
RATE_LIMIT_TIMEOUT_SECONDS = 75.0
MIN_PROBE_INTERVAL_SECONDS, MAX_PROBE_INTERVAL_SECONDS = 0.05, 2

MIN_STALL_TIMEOUT_SECONDS = 30.0
MIN_STALL_DETECTION_SUCCESSES = 5
STALL_LATENCY_RATIO = 10


class CircuitBreaker:
    """The failures of one endpoint since its last success, and the timeouts that follow from its history."""

    def __init__(self) -> None:
        self.success_count = 0
        # Calls whose first failure came after the last success, so an example that always fails counts once.
        self.failed_call_count = 0
        self.paused_until = 0.0
        # A reasoning model may take minutes for one example and a second for the others.
        self.is_reasoning_model = False
        self._failing_since: float | None = None
        self._is_rate_limited = False
        self._max_retry_after_seconds = 0.0
        self._max_latency_seconds = 0.0

    @property
    def outage_timeout_seconds(self) -> float:
        """How long the endpoint may fail without a success before it is aborted."""
        if not self.success_count:
            timeout_seconds = FIRST_SUCCESS_TIMEOUT_SECONDS
        elif self._is_rate_limited:
            timeout_seconds = RATE_LIMIT_TIMEOUT_SECONDS
        else:
            timeout_seconds = OUTAGE_TIMEOUT_SECONDS
        return timeout_seconds + self._max_retry_after_seconds

    @property
    def stall_timeout_seconds(self) -> float:
        """How long an attempt may receive no data. It is long, because a cancelled attempt may be billed."""
        if self.is_reasoning_model or self.success_count < MIN_STALL_DETECTION_SUCCESSES:
            return math.inf
        return max(MIN_STALL_TIMEOUT_SECONDS, STALL_LATENCY_RATIO * self._max_latency_seconds)

    def record_success(self, latency_seconds: float) -> None:
        self.success_count += 1
        self._max_latency_seconds = max(self._max_latency_seconds, latency_seconds)
        if self._failing_since is not None:
            self.reset_failures()

    def record_failure(
        self, now: float, *, is_first_attempt: bool, is_rate_limited: bool, retry_after_seconds: float | None
    ) -> None:
        if self._failing_since is None:
            self._failing_since = now
        self.failed_call_count += is_first_attempt
        self._is_rate_limited = is_rate_limited
        self._max_retry_after_seconds = max(self._max_retry_after_seconds, retry_after_seconds or 0)

    def record_probe(self, now: float) -> None:
        """Delay the attempt after this one, by an interval that grows with the duration of the outage."""
        interval_seconds = max(self.get_outage_seconds(now) / 8, MIN_PROBE_INTERVAL_SECONDS)
        self.paused_until = now + min(interval_seconds, MAX_PROBE_INTERVAL_SECONDS)

    def reset_failures(self) -> None:
        self.failed_call_count = 0
        self.paused_until = 0
        self._failing_since = None
        self._max_retry_after_seconds = 0

    def is_open(self, in_flight_count: int) -> bool:
        """Return whether the endpoint appears to be down.

        Errors arrive sooner than outputs, so the failed calls must number at least `in_flight_count`.
        """
        min_failed_calls = max(MIN_OUTAGE_FAILED_CALLS, in_flight_count)
        return self.failed_call_count >= min_failed_calls and not self._is_rate_limited

    def get_outage_seconds(self, now: float) -> float:
        """Return the time since the first failure after the last success, or 0 if there is none."""
        return 0 if self._failing_since is None else now - self._failing_since
