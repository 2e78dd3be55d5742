"""Configured limits, per-minute quotas for `rpm` and `tpm`, and parsing of rate-limit response headers."""

import math
import re
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, NamedTuple

from pydantic import Field

# Over a minute, because network jitter makes requests arrive less evenly than they are sent.
QUOTA_WINDOW_SECONDS = 60.25
MAX_REFILL_INTERVAL_SECONDS = 10.0

# The formats of OpenAI and Anthropic, which other providers also use.
_HEADER_NAME_FORMATS = ("x-ratelimit-{field}-{unit}", "anthropic-ratelimit-{unit}-{field}")
_HEADER_NAMES = [
    (unit, [name_format.format(unit=unit, field=field) for field in ("remaining", "limit", "reset")])
    for name_format in _HEADER_NAME_FORMATS
    for unit in ("requests", "tokens")
]
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}

# The options that every target type accepts.
Timeout = Annotated[float, Field(gt=0)]
Retries = Annotated[int, Field(ge=0)]
Concurrency = Annotated[int, Field(ge=1)]


class RateLimits(NamedTuple):
    """The limits that a caller configures for an endpoint. With `is_local`, concurrency starts at 1."""

    concurrency: int | None = None
    rpm: float | None = None
    tpm: float | None = None
    is_local: bool = False
    is_adaptive: bool = True


@dataclass(slots=True)
class QuotaEntry:
    """An amount that counts against a `SlidingWindowQuota` until `expires_at`."""

    expires_at: float
    amount: float


@dataclass(slots=True)
class Permit:
    """The admission of one attempt. `in_flight_count` is the count at its start, including itself."""

    sequence_number: int
    start_time: float
    in_flight_count: int
    estimated_tokens: int
    token_quota_entry: QuotaEntry | None
    is_rate_limited: bool = False


class SlidingWindowQuota:
    """A limit on the total amount, of requests or of tokens, in any interval of one minute."""

    def __init__(self) -> None:
        self.limit_per_minute = math.inf
        self._entries: deque[QuotaEntry] = deque()
        self._total_amount = 0.0

    def compute_ready_time(self, amount: float, now: float) -> float:
        """Return `now` if `amount` can be reserved, and otherwise the time to check again.

        An `amount` above `limit_per_minute` can be reserved once the window is empty.
        """
        while self._entries and self._entries[0].expires_at <= now:
            self._set_amount(self._entries.popleft(), 0)
        is_within_limit = self._total_amount + amount <= self.limit_per_minute
        return now if is_within_limit or not self._entries else self._entries[0].expires_at

    def reserve(self, amount: float, now: float) -> QuotaEntry:
        entry = QuotaEntry(now + QUOTA_WINDOW_SECONDS, amount)
        self._entries.append(entry)
        self._total_amount += amount
        return entry

    def update_entry(self, entry: QuotaEntry, amount: float, now: float) -> None:
        """Replace the estimate in `entry` with the actual `amount`, unless the entry has expired."""
        if entry.expires_at > now:
            self._set_amount(entry, amount)

    def _set_amount(self, entry: QuotaEntry, amount: float) -> None:
        self._total_amount += amount - entry.amount
        entry.amount = amount


def compute_refill_interval_seconds(
    headers: Mapping[str, str], call_count: int, tokens_per_call: float, epoch_seconds: float
) -> float:
    """Return the interval between calls that matches the refill rate of the server's quota.

    It is 0 if the remaining quota in `headers` covers `call_count` calls. Malformed headers are ignored.
    """
    interval_seconds = 0.0
    for unit, (remaining_header, limit_header, reset_header) in _HEADER_NAMES:
        if remaining_header not in headers:
            continue
        amount_per_call = tokens_per_call if unit == "tokens" else 1
        with suppress(KeyError, ValueError):
            remaining_amount = float(headers[remaining_header])
            used_amount = float(headers[limit_header]) - remaining_amount
            if 0 <= remaining_amount < call_count * amount_per_call and used_amount > 0:
                reset_seconds = _parse_reset_seconds(headers[reset_header], epoch_seconds)
                interval_seconds = max(interval_seconds, amount_per_call * reset_seconds / used_amount)
    return min(interval_seconds, MAX_REFILL_INTERVAL_SECONDS)


def _parse_reset_seconds(header_value: str, epoch_seconds: float) -> float:
    """Parse an ISO 8601 timestamp, or a duration such as `1m30s`, as seconds from `epoch_seconds`."""
    if ":" in header_value:
        return datetime.fromisoformat(header_value).timestamp() - epoch_seconds
    components = re.findall(r"([\d.]+)(ms|[smh]?)", header_value)
    return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in components)
