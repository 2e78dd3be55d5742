"""The target that calls an HTTP service."""
