"""The rules for when a call to an endpoint may start.

Nothing in this package sleeps or reads a clock. Callers pass the current time in seconds as `now`.
"""
