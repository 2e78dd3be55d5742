"""HTTP, retries and rate limiting, independent of any model."""
