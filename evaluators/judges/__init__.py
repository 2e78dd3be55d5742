"""Evaluators that call a model to score an output."""
