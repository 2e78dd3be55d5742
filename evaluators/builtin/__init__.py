"""The built-in evaluators that need no judge."""
