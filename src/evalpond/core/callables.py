"""Imports and inspects users' functions, and runs blocking code on threads that never delay process exit."""

import asyncio
import contextlib
import contextvars
import importlib
import inspect
import os
import sys
import threading
from annotationlib import Format
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from evalpond.core.errors import BadInput, CallAbortedError, describe_exception

_jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
_idle_threads = threading.Semaphore(0)
_directories_by_package: dict[str, Path] = {}


def import_function(reference: str, directory: Path) -> Callable[..., Any]:
    """Import the callable that `reference` names as `module:function`, searching `directory` first.

    Raises:
        BadInput: `reference` is malformed, cannot be imported, or names something that is not callable.
    """
    module_name, _, attribute = reference.rpartition(":")
    if not module_name or not attribute:
        raise BadInput(f"{reference!r} does not name a function. Write it as 'module:function'.")
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    _prioritize_directory(directory.resolve(), module_name.partition(".")[0])
    try:
        function = reduce(getattr, attribute.split("."), importlib.import_module(module_name))
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"cannot import {reference!r}: {describe_exception(error)}. "
            f"Modules are searched for in {directory}."
        ) from None
    if not callable(function):
        raise BadInput(f"{reference!r} is not a function. Name one that can be called.")
    return function


def get_function_name(function: Callable[..., Any]) -> str:
    """Return the name of a function, of a `partial`'s function, or of a callable object's class."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `function`, even if its annotations use imports for type checkers only."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def is_cancellation(error: BaseException) -> bool:
    """Return whether `error` stops a user's function from outside, rather than being its own failure."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is not None and task.cancelling() > 0
    return isinstance(error, CallAbortedError | KeyboardInterrupt | GeneratorExit)


async def run_in_daemon_thread[T](function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Call `function` as `asyncio.to_thread` does, but a hung call delays neither later calls nor exit."""
    loop = asyncio.get_running_loop()
    # The exception is part of the result, because `Future.set_exception` rejects `StopIteration`.
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = contextvars.copy_context()

    def set_result(value: T | None, error: BaseException | None) -> None:
        if not future.done():
            future.set_result((value, error))

    def run_job() -> None:
        value, error = None, None
        try:
            value = context.run(function, *args, **kwargs)
        except BaseException as exception:
            error = exception
        with contextlib.suppress(RuntimeError):  # The loop closed while an abandoned call continued.
            loop.call_soon_threadsafe(set_result, value, error)

    submit_daemon_job(run_job)
    value: T
    value, error = await future
    if error is not None:
        raise error
    return value


def submit_daemon_job(job: Callable[[], None]) -> None:
    """Run `job`, which must not raise, on an idle daemon thread or else on a new one."""
    if not _idle_threads.acquire(blocking=False):
        threading.Thread(target=_run_jobs, name="evalpond-worker", daemon=True).start()
    _jobs.put(job)


@contextlib.contextmanager
def run_in_background(
    function: Callable[[threading.Event], None], join_timeout_seconds: float
) -> Iterator[None]:
    """Run `function` on a daemon thread during the block.

    It receives an event that is set when the block ends, and then has `join_timeout_seconds` to return.
    """
    stop_event = threading.Event()
    thread = threading.Thread(target=contextvars.copy_context().run, args=(function, stop_event), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join(join_timeout_seconds)


def _prioritize_directory(directory: Path, package: str) -> None:
    """Make the next import of `package` search `directory` first.

    Two suites in one process may each have a `checks.py`, so one from another directory is unloaded.
    """
    if package not in _directories_by_package:
        _check_module_not_shadowed(directory, package)
    if _directories_by_package.setdefault(package, directory) != directory and any(
        (directory / name).exists() for name in (package, f"{package}.py")
    ):
        _directories_by_package[package] = directory
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
    sys.path[:] = [str(directory), *(entry for entry in sys.path if entry != str(directory))]
    importlib.invalidate_caches()


def _check_module_not_shadowed(directory: Path, module_name: str) -> None:
    path, loaded_module = directory / f"{module_name}.py", sys.modules.get(module_name)
    loaded_path = Path(getattr(loaded_module, "__file__", None) or "")
    if loaded_module and path.exists() and loaded_path.resolve() != path.resolve():
        raise BadInput(f"{path} has the name of another module, which Python has loaded already. Rename it.")


def _run_jobs() -> None:
    while True:
        _jobs.get()()
        _idle_threads.release()


def _reset_after_fork() -> None:
    """Discard the parent's idle threads, which a forked child does not have."""
    global _jobs, _idle_threads
    _jobs, _idle_threads = SimpleQueue(), threading.Semaphore(0)


os.register_at_fork(after_in_child=_reset_after_fork)
