"""Connections to other systems: alerts about a run, and pushes of its experiments."""
