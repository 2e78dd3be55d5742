"""Sets up a long-lived worker process for one project at a time, and restores the process afterwards."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

from evalpond.cluster.protocol import ProjectPaths
from evalpond.core.errors import BadInput

_lock = threading.Lock()
# One entry for each open `activate_project` block. All entries are equal.
_activations: list[ProjectPaths] = []
_exit_stack = ExitStack()


@contextmanager
def activate_project(paths: ProjectPaths) -> Iterator[None]:
    """Make `paths` the project of this process. Several runs of one project can do so concurrently.

    Raises:
        BadInput: Another project is active. A process has only one environment, so the two projects would
            read each other's API keys.
    """
    with _lock:
        if not _activations:
            _exit_stack.enter_context(_enter_project(paths))
        elif _activations[0] != paths:
            raise BadInput(
                f"it is running the project {_activations[0].project_directory}, and can run only one "
                "project at a time. Wait for that run to finish."
            )
        _activations.append(paths)
    try:
        yield
    finally:
        with _lock:
            _activations.pop()
            if not _activations:
                _exit_stack.close()


@contextmanager
def _enter_project(paths: ProjectPaths) -> Iterator[None]:
    """Change to the project. On exit, unload its `.env` and modules so that the next run sees any edits."""
    saved_environment, saved_sys_path, saved_module_names = dict(os.environ), list(sys.path), set(sys.modules)
    os.environ["EVALPOND_HOME"] = str(paths.warehouse_directory)
    try:
        with chdir(paths.project_directory):
            yield
    finally:
        added_directories = [Path(entry) for entry in sys.path if entry not in saved_sys_path]
        user_directories = [paths.project_directory, *added_directories]
        for module_name in set(sys.modules) - saved_module_names:
            if _is_user_module(module_name, user_directories):
                del sys.modules[module_name]
        sys.path[:] = saved_sys_path
        for variable_name in set(os.environ) - set(saved_environment):
            del os.environ[variable_name]
        os.environ.update(saved_environment)


def _is_user_module(module_name: str, user_directories: list[Path]) -> bool:
    path = Path(getattr(sys.modules[module_name], "__file__", None) or "")
    is_installed = path.is_relative_to(sys.prefix) or module_name.partition(".")[0] == "evalpond"
    return not is_installed and any(map(path.is_relative_to, user_directories))
