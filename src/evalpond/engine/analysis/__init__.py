"""Metrics, baselines, comparisons and the gate."""
