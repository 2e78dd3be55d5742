"""Fixtures and settings for all tests."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from support.chromium import browser  # noqa: F401
from support.prefect import connected_server, prefect_server  # noqa: F401
from support.shared_project import isolate_project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def isolated_price_cache(tmp_path_factory):
    """Empty evalpond's cache. Link the other caches, so that browsers and model weights are still found."""
    cache_directory = tmp_path_factory.mktemp("cache")
    for entry in Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").glob("*"):
        if entry.name != "evalpond":
            (cache_directory / entry.name).symlink_to(entry)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache_directory))
        yield


@pytest.fixture(autouse=True)
def isolated_project(tmp_path, monkeypatch):
    """Start every test in an empty project, without the developer's API keys or servers."""
    isolate_project(monkeypatch, tmp_path)
