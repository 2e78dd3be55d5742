"""How rate-limit response headers delay the next attempt."""

import pytest

from evalpond.transport.limits.policy import AdmissionPolicy
from evalpond.transport.limits.quota import RateLimits


@pytest.mark.parametrize(
    ("header_format", "remaining", "reset", "expected_interval_seconds"),
    [
        ("x-ratelimit-{}-requests", "0", "1m0.0s", 0.5),
        ("x-ratelimit-{}-requests", "0", "600ms", 0.005),
        ("anthropic-ratelimit-requests-{}", "0", "1970-01-01T00:00:30Z", 0.25),
        ("x-ratelimit-{}-requests", "90", "15s", 0),
        ("x-ratelimit-{}-requests", "-1", "15s", 0),
        ("x-ratelimit-{}-requests", "0", "at: noon", 0),
    ],
)
def test_headers_with_low_remaining_quota_delay_next_attempt(
    header_format, remaining, reset, expected_interval_seconds
):
    values_by_field = {"limit": "120", "remaining": remaining, "reset": reset}
    headers = {header_format.format(field): value for field, value in values_by_field.items()}
    policy = AdmissionPolicy(RateLimits())
    policy.start_attempt(0, now=0)
    policy.observe_headers(headers, epoch_seconds=0)
    assert policy.compute_ready_time(0, now=0) == pytest.approx(expected_interval_seconds)
