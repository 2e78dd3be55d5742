"""Isolated projects, including those that a module-scoped fixture builds once for several tests."""

import os
import shutil
from contextlib import contextmanager

import pytest


def isolate_project(monkeypatch, directory):
    """Change to `directory`, and unset the developer's API keys, servers and settings."""
    for name in list(os.environ):
        if name.startswith(("EVALPOND_", "PREFECT_")) or name.endswith(("_API_KEY", "_BASE_URL")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(directory)


@contextmanager
def enter_shared_project(tmp_path_factory):
    """Change to a new project directory, isolated as by the `isolated_project` fixture, and yield it."""
    directory = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        isolate_project(patch, directory)
        yield directory


def copy_project(directory):
    """Copy the project in `directory` into the current directory, so that a test can change it."""
    shutil.copytree(directory, ".", dirs_exist_ok=True)
