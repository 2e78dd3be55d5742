"""Checks for the optional dependencies and data that some tests need."""

import os
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]


def require_dependency(dependency, description):
    """Return `dependency` if it is truthy. Otherwise skip the test, or fail it in CI."""
    if not dependency:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")
    return dependency


def require_shared_data(relative_path):
    """Return the path of a third-party data file.

    No script can install these files, so without the ../shared directory the test is skipped even in CI.
    """
    shared_directory = REPOSITORY_ROOT.parent / "shared"
    if not shared_directory.exists():
        pytest.skip("needs ../shared")
    path = shared_directory / "data" / relative_path
    require_dependency(path.exists(), f"../shared/data/{relative_path}")
    return path
