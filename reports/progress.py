"""A run's progress counters, and their display on stderr."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TextIO

from evalpond.core.callables import run_in_background
from evalpond.core.formatting import format_duration, format_usd, pluralize
from evalpond.stats.intervals import sum_or_none

REDRAW_INTERVAL_SECONDS = 0.2
LOG_INTERVAL_SECONDS = 10.0
_MIN_BAR_WIDTH = 5
_MAX_BAR_WIDTH = 30


@dataclass(slots=True)
class RunProgress:
    """The result counts and the cost of a run so far.

    `done` includes `skipped`, the results from before a resume. `cost_usd` is None if any cost is unknown.
    """

    total: int
    done: int = 0
    errors: int = 0
    cost_usd: float | None = 0.0
    skipped: int = 0

    def record_skipped(self, result_count: int) -> None:
        self.done += result_count
        self.skipped += result_count

    def add_cost(self, cost_usd: float | None) -> None:
        self.cost_usd = sum_or_none((self.cost_usd, cost_usd))


def show_progress(progress: RunProgress) -> AbstractContextManager[None]:
    """Display `progress` within the context: as a bar if stderr is a terminal, else as periodic log lines."""
    is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    display_progress = partial(_draw_bar if is_terminal else _log_status_lines, progress, sys.stderr)
    # The bar must be erased before the summary is printed, but a blocked stderr must not block the run,
    # so the wait for the thread has a timeout.
    return run_in_background(display_progress, REDRAW_INTERVAL_SECONDS)


def format_status_line(progress: RunProgress, elapsed_seconds: float) -> str:
    """Format `progress`, such as `500/2,000  50/s  1 error  $0.25  30 s left`."""
    throughput = max(0, progress.done - progress.skipped) / elapsed_seconds
    parts = [f"{progress.done:,}/{progress.total:,}"]
    if throughput:
        parts.append(f"{throughput:,.0f}/s" if throughput >= 10 else f"{throughput:.2g}/s")
    parts.append(pluralize(progress.errors, "error"))
    if (cost_usd := progress.cost_usd) != 0:
        parts.append("cost unknown" if cost_usd is None else format_usd(cost_usd))
    if throughput and (remaining_count := progress.total - progress.done) > 0:
        remaining_seconds = max(1, round(remaining_count / throughput))
        parts.append(f"{format_duration(1000 * remaining_seconds)} left")
    return "  ".join(parts)


def _draw_bar(progress: RunProgress, file: TextIO, stop_event: threading.Event) -> None:
    """Redraw the bar until `stop_event` is set, then erase it."""
    line_width = 0
    for elapsed_seconds in _iter_elapsed_seconds(REDRAW_INTERVAL_SECONDS, stop_event):
        # Writing to the last column would wrap the line on some terminals.
        line_width = shutil.get_terminal_size().columns - 1
        status_line = format_status_line(progress, elapsed_seconds)
        bar_width = min(_MAX_BAR_WIDTH, line_width - len(status_line) - len("[] "))
        filled_width = bar_width * min(progress.done, progress.total) // max(1, progress.total)
        bar = f"[{'#' * filled_width:-<{bar_width}}] " if bar_width >= _MIN_BAR_WIDTH else ""
        _write_text(file, f"\r{bar + status_line:{line_width}.{line_width}}")
    if line_width:
        _write_text(file, f"\r{'':{line_width}}\r")


def _log_status_lines(progress: RunProgress, file: TextIO, stop_event: threading.Event) -> None:
    for elapsed_seconds in _iter_elapsed_seconds(LOG_INTERVAL_SECONDS, stop_event):
        _write_text(file, format_status_line(progress, elapsed_seconds) + "\n")


def _iter_elapsed_seconds(interval_seconds: float, stop_event: threading.Event) -> Iterator[float]:
    """Yield the elapsed time every `interval_seconds`, until `stop_event` is set."""
    start_time = time.monotonic()
    while not stop_event.wait(interval_seconds):
        yield time.monotonic() - start_time


def _write_text(file: TextIO, text: str) -> None:
    with suppress(OSError, ValueError):  # A closed stderr must not stop the run.
        file.write(text)
        file.flush()
