"""Limits the concurrency of an evaluator that would delay other code, and so inflate measured latency."""

import asyncio
import logging
from typing import Any

from evalpond.core.user_code import FunctionCall
from evalpond.transport.session import usage_tracking_context

# A call that is busy for less than this ends before it can delay anything.
_MIN_BUSY_SECONDS = 0.001
_INITIAL_BUSY_SECONDS = 0.02
# A call that lasts longer than this multiple of the busy time is I/O-bound, so the next one may start.
_START_INTERVAL_MULTIPLIER = 4
# The pause after any other call, as a multiple of its busy time. It gives a duty cycle of 10%.
_PAUSE_MULTIPLIER = 9
_MAX_PAUSE_SECONDS = 5.0
# The warning needs this many calls that each occupied the user loop for this long. A few slow calls prove
# nothing: they may contain imports or garbage collections.
_BLOCKING_WARNING_CALL_COUNT = 10
_MIN_BLOCKING_SECONDS = 0.05


class CpuThrottle:
    """The concurrency limit of one evaluator, derived from the busy time of its latest call.

    A call is busy while it computes on a thread, which holds the GIL, or while it occupies the user loop.
    Calls that mostly wait run concurrently. Calls that are mostly busy run one at a time, with a pause after
    each for as long as the run has target or model calls in flight.
    """

    def __init__(self, evaluator_name: str) -> None:
        self._evaluator_name = evaluator_name
        self._blocking_call_count = 0
        self._busy_seconds = _INITIAL_BUSY_SECONDS
        # An evaluator can outlive a run, and a lock is bound to one run's event loop.
        self._loop_and_lock: tuple[asyncio.AbstractEventLoop, asyncio.Lock] | None = None

    async def run_call(self, call: FunctionCall) -> Any:
        """Wait until `call` may start, then run it and return its value."""
        loop = asyncio.get_running_loop()
        if self._loop_and_lock is None or self._loop_and_lock[0] is not loop:
            self._loop_and_lock = loop, asyncio.Lock()
        _, lock = self._loop_and_lock
        await lock.acquire()
        if self._busy_seconds < _MIN_BUSY_SECONDS:
            lock.release()
            return await self._measure_call(call)

        def release_early() -> None:
            timer.cancel()
            lock.release()

        timer = loop.call_later(_START_INTERVAL_MULTIPLIER * self._busy_seconds, release_early)
        try:
            return await self._measure_call(call)
        finally:
            if not timer.cancelled():
                timer.cancel()
                loop.call_later(self._compute_pause_seconds(), lock.release)

    async def _measure_call(self, call: FunctionCall) -> Any:
        try:
            return await call.run()
        finally:
            self._busy_seconds = call.cpu_seconds + call.loop_seconds
            if call.loop_seconds >= _MIN_BLOCKING_SECONDS:
                self._record_blocking_call(call)

    def _record_blocking_call(self, call: FunctionCall) -> None:
        self._blocking_call_count += 1
        if self._blocking_call_count == _BLOCKING_WARNING_CALL_COUNT:
            logging.getLogger("evalpond").warning(
                "The async evaluator %r blocks its event loop for %.0f ms per call, which delays all async "
                "targets and evaluators. Await its blocking steps, or define it with a plain `def`.",
                self._evaluator_name,
                call.loop_seconds * 1000,
            )

    def _compute_pause_seconds(self) -> float:
        tracking_context = usage_tracking_context.get()
        if tracking_context and tracking_context.session.has_calls_in_flight:
            return min(_PAUSE_MULTIPLIER * self._busy_seconds, _MAX_PAUSE_SECONDS)
        return 0
