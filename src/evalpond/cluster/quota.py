"""Divides a run's concurrency, rate limits and budget among its workers."""

from typing import NamedTuple, override

from evalpond.core.errors import BadInput
from evalpond.transport.limiter import EndpointLimiter
from evalpond.transport.limits.quota import RateLimits
from evalpond.transport.session import CallSession


class WorkerQuota(NamedTuple):
    """One worker's fraction of each limit. The quotas of all `worker_count` workers add up to the limit."""

    worker_index: int
    worker_count: int

    def divide_amount(self, amount: float | None) -> float | None:
        """Return this worker's part of a rate or a budget, or None if `amount` is None."""
        return None if amount is None else amount / self.worker_count

    def divide_concurrency(self, concurrency: int | None) -> int | None:
        """Return this worker's number of slots, or None if `concurrency` is None.

        Raises:
            BadInput: `concurrency` is less than `worker_count`.
        """
        if concurrency is None:
            return None
        if concurrency < self.worker_count:
            raise BadInput(
                f"a concurrency of {concurrency} cannot be divided among {self.worker_count} workers. "
                f"Raise it to {self.worker_count}, or use fewer workers."
            )
        quotient, remainder = divmod(concurrency, self.worker_count)
        return quotient + (self.worker_index < remainder)


class WorkerLimiter(EndpointLimiter):
    """A limiter that applies one worker's `quota` of each limit.

    `session_concurrency` is the session's override, which is already divided, or None if it has none.
    """

    def __init__(self, limits: RateLimits, quota: WorkerQuota, session_concurrency: int | None) -> None:
        self._quota = quota
        self._session_concurrency = session_concurrency
        super().__init__(self._divide_limits(limits))

    @override
    def apply_limits(self, limits: RateLimits) -> None:
        super().apply_limits(self._divide_limits(limits))

    def _divide_limits(self, limits: RateLimits) -> RateLimits:
        return limits._replace(
            concurrency=self._session_concurrency or self._quota.divide_concurrency(limits.concurrency),
            rpm=self._quota.divide_amount(limits.rpm),
            tpm=self._quota.divide_amount(limits.tpm),
        )


def create_worker_session(quota: WorkerQuota, run_concurrency: int | None) -> CallSession:
    """Create a session that uses only `quota` of `run_concurrency` and of each endpoint's limits."""
    concurrency = quota.divide_concurrency(run_concurrency)
    return CallSession(
        concurrency=concurrency,
        limiter_factory=lambda _endpoint, limits: WorkerLimiter(limits, quota, concurrency),
    )
