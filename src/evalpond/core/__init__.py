"""The vocabulary as types, errors and statistics."""
