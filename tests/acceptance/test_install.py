"""Install evalpond into an empty environment, outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.requirements import REPOSITORY_ROOT, require_dependency

LINKED_PACKAGES = [path.name for path in (REPOSITORY_ROOT / "src/evalpond").iterdir() if path.is_symlink()]
IGNORED_FILES = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info")

pytestmark = pytest.mark.slow


def run_command(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def checkout(tmp_path):
    """A copy of the repository, because a build writes files and reuses those of earlier builds."""
    checkout_directory = tmp_path / "checkout"
    for name in ("src", *LINKED_PACKAGES, "benchmarks", "examples", "tests"):
        shutil.copytree(
            REPOSITORY_ROOT / name, checkout_directory / name, ignore=IGNORED_FILES, symlinks=True
        )
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY_ROOT / name, checkout_directory)
    return checkout_directory


@pytest.fixture
def environment(tmp_path):
    run_command(find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "environment")
    return tmp_path / "environment"


def install_package(environment, *arguments):
    constraints = REPOSITORY_ROOT / "constraints.txt"
    run_command(
        find_uv_bin(), "pip", "install", "--python", environment, "--constraints", constraints, *arguments
    )


def build_wheel(checkout):
    """Build the sdist, and the wheel from the sdist."""
    run_command(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", "dist", checkout)
    return next(Path("dist").glob("*.whl"))


def create_git_url(checkout):
    git = [require_dependency(shutil.which("git"), "git"), "-C", checkout]
    run_command(*git, "init")
    run_command(*git, "add", ".")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run_command(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message", "Copy")
    return f"git+{checkout.as_uri()}"


def list_source_files(checkout):
    """Return the package's code, SQL, templates and other files, relative to `src/`."""
    paths = (checkout / "src/evalpond").rglob("*", recurse_symlinks=True)
    return {path.relative_to(checkout / "src") for path in paths if path.is_file()}


def list_installed_files(environment):
    """Return the package's files in site-packages, without its metadata and bytecode."""
    script = "import importlib.metadata as m; print(*m.files('evalpond'), sep='\\n')"
    paths = map(Path, run_command(environment / "bin/python", "-I", "-c", script).splitlines())
    return {
        path
        for path in paths
        if path.parts[0] != ".." and not path.parts[0].endswith(".dist-info") and path.suffix != ".pyc"
    }


@pytest.mark.parametrize("create_package", [build_wheel, create_git_url])
def test_install_contains_exactly_the_source_files(create_package, checkout, environment):
    expected_files = list_source_files(checkout)
    install_package(environment, "--no-deps", create_package(checkout))
    assert list_installed_files(environment) == expected_files, "see package-data in pyproject.toml"


def test_installed_wheel_without_checkout_runs_a_suite(checkout, environment, monkeypatch):
    install_package(environment, build_wheel(checkout))
    shutil.rmtree(checkout)
    Path("project").mkdir()
    monkeypatch.chdir("project")
    executable = environment / "bin/evalpond"
    run_command(executable, "init")

    run = json.loads(run_command(executable, "run", "suite.yaml", "--json"))

    assert [(experiment["passed"], experiment["total"]) for experiment in run["experiments"]] == [(7, 8)]
    assert "I forgot my password." in Path(run["report"]).read_text("utf-8")


@pytest.mark.parametrize("package_directory", ["src/evalpond/core", "tasks"])
def test_editable_install_imports_a_new_module_without_reinstall(package_directory, checkout, environment):
    install_package(environment, "--no-deps", "--editable", checkout)
    (checkout / package_directory / "new_module.py").write_text("print('imported')")
    script = f"import evalpond.{Path(package_directory).name}.new_module"
    assert run_command(environment / "bin/python", "-I", "-c", script) == "imported\n"


def test_build_without_symbolic_links_fails_with_a_hint(checkout):
    """With `core.symlinks=false`, Git writes a link as a text file that contains its target."""
    link = checkout / "src/evalpond/flows"
    link.unlink()
    link.write_text("../../flows")
    command = [find_uv_bin(), "build", "--python", sys.executable, "--wheel", checkout]

    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600)

    assert result.returncode != 0
    assert "core.symlinks=true" in result.stderr
