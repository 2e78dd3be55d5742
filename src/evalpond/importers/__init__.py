"""Converts the suites of other tools to suite files, without running any of their code."""
