"""Fail the build if src/evalpond/ lacks its symbolic links. The metadata is in pyproject.toml."""

from pathlib import Path

from setuptools import setup

LINKED_PACKAGES = ("datasets", "evaluators", "flows", "reports", "tasks")

if missing_packages := [name for name in LINKED_PACKAGES if not Path("src/evalpond", name).is_dir()]:
    raise SystemExit(
        f"src/evalpond/ has no symbolic links to the top-level packages {missing_packages}. "
        "Clone the repository with `git clone --config core.symlinks=true`."
    )

setup()
