"""Runs users' functions apart from the event loop that does a run's I/O.

A sync function runs on a daemon thread. Every coroutine runs on the *user loop*: one event loop that lasts
as long as the process, or the caller's loop under `aevaluate`. So blocking user code cannot delay a model
call, and an async client stays usable across targets, evaluators and runs.
"""

import asyncio
import contextvars
import inspect
import os
import threading
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from time import perf_counter, thread_time
from typing import Any, override

from evalpond.core.callables import run_in_daemon_thread, submit_daemon_job

# How long a cancelled coroutine may take to clean up before it is abandoned.
CANCELLATION_TIMEOUT_SECONDS = 1.0

# Replaces the shared loop as the user loop, unless it is None.
_loop_override: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar(
    "loop_override", default=None
)
_shared_loop: asyncio.AbstractEventLoop | None = None
_shared_loop_lock = threading.Lock()


class FunctionTimeoutError(Exception):
    """A `FunctionCall` exceeded its timeout. A `TimeoutError` would be the function's own exception."""


class FunctionCall:
    """One call of a user's sync or async function.

    Attributes:
        elapsed_seconds: The time from the function's start to its end. It excludes the wait to start.
        cpu_seconds: The CPU time that a sync function used on its thread.
        loop_seconds: The time for which a coroutine occupied the user loop, between its awaits.
    """

    def __init__(self, function: Callable[[], Any], timeout_seconds: float | None) -> None:
        self.elapsed_seconds = 0.0
        self.cpu_seconds = 0.0
        self.loop_seconds = 0.0
        self._function = function
        self._timeout_seconds = timeout_seconds
        self._start_time: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None
        self._is_cancelled = False

    async def run(self) -> Any:
        """Return the function's value or raise its exception. Cancelling this also cancels its coroutine.

        Raises:
            FunctionTimeoutError: The function ran for `timeout_seconds`, or could not start in that time.
        """
        if self._timeout_seconds is None:
            return await self._dispatch()
        try:
            async with asyncio.timeout(None) as timeout:
                self._check_timeout(timeout, self._timeout_seconds, submit_time=perf_counter())
                return await self._dispatch()
        except TimeoutError:
            if timeout.expired():
                raise FunctionTimeoutError from None
            raise
        finally:
            if self._timer:
                self._timer.cancel()

    def _check_timeout(self, timeout: asyncio.Timeout, timeout_seconds: float, submit_time: float) -> None:
        # The timer is on the calling loop, so it fires even while the user loop is blocked.
        loop = asyncio.get_running_loop()
        remaining_seconds = (self._start_time or submit_time) + timeout_seconds - perf_counter()
        if remaining_seconds > 0:
            self._timer = loop.call_later(
                remaining_seconds, self._check_timeout, timeout, timeout_seconds, submit_time
            )
        else:
            timeout.reschedule(loop.time())

    async def _dispatch(self) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self._run_on_user_loop(self._function)
        value = await run_in_daemon_thread(self._call_sync)
        if not inspect.isawaitable(value):
            return value

        async def await_value() -> Any:
            return await value

        return await self._run_on_user_loop(await_value)

    def _call_sync(self) -> Any:
        self._start_time, start_cpu_time = perf_counter(), thread_time()
        try:
            return self._function()
        finally:
            self.cpu_seconds = thread_time() - start_cpu_time
            self.elapsed_seconds = perf_counter() - self._start_time

    async def _run_on_user_loop(self, function: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        calling_loop, user_loop = asyncio.get_running_loop(), _loop_override.get() or _get_shared_loop()
        done_event = asyncio.Event()
        value: Any = None
        error: BaseException | None = None

        async def run_coroutine() -> None:
            nonlocal value, error
            self._start_time = start_time = perf_counter()
            try:
                if not self._is_cancelled:
                    value = await self._measure_steps(function())
            except BaseException as exception:  # A task that raises `SystemExit` stops its event loop.
                error = exception
            self.elapsed_seconds += perf_counter() - start_time
            with suppress(RuntimeError):  # The run ended while an abandoned coroutine continued.
                calling_loop.call_soon_threadsafe(done_event.set)

        def start_task() -> None:
            # An eager task cannot be cancelled before its first step, so it always sets `done_event`.
            self._task = asyncio.Task(run_coroutine(), loop=user_loop, eager_start=True)

        user_loop.call_soon_threadsafe(start_task)
        try:
            await done_event.wait()
        except asyncio.CancelledError:
            self._is_cancelled = True
            # `RuntimeError` means that the user loop is closed.
            with suppress(RuntimeError, TimeoutError):
                user_loop.call_soon_threadsafe(self._cancel_task)
                await asyncio.wait_for(done_event.wait(), CANCELLATION_TIMEOUT_SECONDS)
            raise
        if error is not None:
            raise error
        return value

    def _cancel_task(self) -> None:
        if self._task:
            self._task.cancel()

    @types.coroutine
    def _measure_steps(self, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
        """Await `awaitable`, and add the duration of each of its steps to `loop_seconds`."""
        steps = awaitable.__await__()
        resume: Callable[[Any], Any] = steps.send
        argument: Any = None
        while True:
            step_start_time = perf_counter()
            try:
                awaited_future = resume(argument)
            except StopIteration as stop:
                return stop.value
            finally:
                self.loop_seconds += perf_counter() - step_start_time
            try:
                resume, argument = steps.send, (yield awaited_future)
            except BaseException as error:
                resume, argument = steps.throw, error


@contextmanager
def set_user_loop(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Make `loop` the user loop in the current context, and in the copies made of it inside the block."""
    token = _loop_override.set(loop)
    try:
        yield
    finally:
        _loop_override.reset(token)


@contextmanager
def replace_blocked_user_loop() -> Iterator[None]:
    """Use a temporary user loop inside the block if the current thread, which will block, runs the user loop.

    This prevents a deadlock when a user's coroutine calls `evaluate`.
    """
    running_loop = find_running_loop()
    if running_loop is None or running_loop not in (_loop_override.get(), _shared_loop):
        yield
        return
    stop_event = asyncio.Event()
    loop = _start_loop(stop_event)
    try:
        with set_user_loop(loop):
            yield
    finally:
        loop.call_soon_threadsafe(stop_event.set)


def find_running_loop() -> asyncio.AbstractEventLoop | None:
    """Return the event loop that the current thread is running, or None."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _get_shared_loop() -> asyncio.AbstractEventLoop:
    global _shared_loop
    with _shared_loop_lock:
        _shared_loop = _shared_loop or _start_loop(stop_event=asyncio.Event())
        return _shared_loop


def _start_loop(stop_event: asyncio.Event) -> asyncio.AbstractEventLoop:
    """Run a new event loop on a daemon thread until `stop_event` is set."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_DaemonExecutor())

    def run_loop() -> None:
        with asyncio.Runner(loop_factory=lambda: loop):
            stop_task = loop.create_task(stop_event.wait())
            stop_task.add_done_callback(lambda _: loop.stop())
            while not stop_event.is_set():
                # asyncio lets these escape from any task that a user's coroutine created. It also passes
                # them to whatever awaits that task, which is how they are reported.
                with suppress(SystemExit, KeyboardInterrupt):
                    loop.run_forever()

    threading.Thread(target=run_loop, name="evalpond-user-loop", daemon=True).start()
    return loop


class _DaemonExecutor(ThreadPoolExecutor):
    """The executor behind `asyncio.to_thread` on a user loop. A hung call does not delay process exit."""

    @override
    def submit[T](self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def run_job() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        submit_daemon_job(run_job)
        return future


def _reset_after_fork() -> None:
    """Discard the parent's loops, whose threads a forked child does not have."""
    global _shared_loop, _shared_loop_lock
    _shared_loop, _shared_loop_lock = None, threading.Lock()
    _loop_override.set(None)


os.register_at_fork(after_in_child=_reset_after_fork)
