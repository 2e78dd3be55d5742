"""Construction and validation of a run's plan, before its first call."""
