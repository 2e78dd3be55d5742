"""Imports promptfoo configurations, interpreting them as promptfoo 0.126 does."""
