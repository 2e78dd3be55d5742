"""Helpers and fixtures that several test modules use."""
