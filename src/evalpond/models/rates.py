"""Token rates, and the schedule that selects them by date, time of day and input size."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from evalpond.core.types import Usage

SECONDS_PER_DAY = 86_400


class TokenRates(NamedTuple):
    """Prices in USD per million tokens, and a fee per call.

    A rate of None falls back: `cache_write_1h` to `cache_write`, the other cache rates to `input`, and
    `reasoning` to `output`.
    """

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    reasoning: float | None = None
    per_call_usd: float = 0.0

    def compute_cost_usd(self, usage: Usage, cache_write_1h_tokens: int = 0) -> float | None:
        """Return the cost of one call, or None if the token counts are missing or inconsistent.

        `cache_write_1h_tokens` is a part of `usage.cache_write_tokens`.
        """
        if not usage.input_tokens or usage.output_tokens is None:  # No real call has 0 input tokens.
            return None
        cache_read_tokens = usage.cache_read_tokens or 0
        cache_write_tokens = usage.cache_write_tokens or 0
        short_cache_write_tokens = cache_write_tokens - cache_write_1h_tokens
        uncached_tokens = usage.input_tokens - cache_read_tokens - cache_write_tokens
        reasoning_tokens = 0 if self.reasoning is None else usage.reasoning_tokens or 0
        other_output_tokens = usage.output_tokens - reasoning_tokens
        if min(uncached_tokens, other_output_tokens, short_cache_write_tokens) < 0:
            return None
        cache_read_rate = self.input if self.cache_read is None else self.cache_read
        cache_write_rate = self.input if self.cache_write is None else self.cache_write
        cache_write_1h_rate = cache_write_rate if self.cache_write_1h is None else self.cache_write_1h
        cost_micro_usd = (
            uncached_tokens * self.input
            + cache_read_tokens * cache_read_rate
            + short_cache_write_tokens * cache_write_rate
            + cache_write_1h_tokens * cache_write_1h_rate
            + other_output_tokens * self.output
            + reasoning_tokens * (self.reasoning or 0)
        )
        return cost_micro_usd / 1e6 + self.per_call_usd


class PriceSchedule(NamedTuple):
    """A model's rates for every date, time of day (UTC) and input size.

    The first three fields are the sorted boundaries at which the rates change. `rate_grid` has one axis for
    each of them, with one entry per interval.
    """

    start_timestamps: list[float]
    time_of_day_seconds: list[float]
    input_token_thresholds: list[int]
    rate_grid: list[list[list[TokenRates | None]]]

    def get_rates(self, timestamp: float, input_tokens: int) -> TokenRates | None:
        """Return the rates of a call at the Unix time `timestamp`, or None if they are unknown."""
        date_index = bisect_right(self.start_timestamps, timestamp)
        time_index = bisect_right(self.time_of_day_seconds, timestamp % SECONDS_PER_DAY)
        size_index = bisect_left(self.input_token_thresholds, input_tokens)
        return self.rate_grid[date_index][time_index][size_index]
