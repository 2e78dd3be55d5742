"""Backends that execute model calls: hosted APIs and in-process inference."""
