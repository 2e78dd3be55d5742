"""Deletes experiments, runs and datasets."""
