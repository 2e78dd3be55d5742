import io
import sys
import threading

import pytest

from evalpond.reports import progress as progress_module
from evalpond.reports.progress import RunProgress, format_status_line, show_progress


class FakeStderr(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal
        self.flush_event = threading.Event()

    def flush(self):
        self.flush_event.set()


def capture_progress(monkeypatch, progress, *, is_terminal):
    """Show `progress` until its first update, and return all that was written to stderr."""
    stderr = FakeStderr(is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress_module, "LOG_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(sys, "stderr", stderr)
    with show_progress(progress):
        assert stderr.flush_event.wait(30)
    return stderr.getvalue()


@pytest.mark.parametrize(
    ("progress", "expected_line"),
    [
        (RunProgress(2000), "0/2,000  0 errors"),
        (RunProgress(2000, done=500, errors=1, cost_usd=0.25), "500/2,000  50/s  1 error  $0.25  30 s left"),
        (
            RunProgress(100, done=95, cost_usd=None, skipped=90),
            "95/100  0.5/s  0 errors  cost unknown  10 s left",
        ),
        (RunProgress(100, done=100), "100/100  10/s  0 errors"),
    ],
)
def test_status_line_shows_only_applicable_fields(progress, expected_line):
    assert format_status_line(progress, elapsed_seconds=10) == expected_line


@pytest.mark.parametrize(("width", "expected_prefix"), [(20, "5/10"), (80, f"[{'#' * 15}{'-' * 15}] 5/10")])
def test_show_progress_on_terminal_draws_temporary_line_within_width(monkeypatch, width, expected_prefix):
    monkeypatch.setenv("COLUMNS", str(width))
    output = capture_progress(monkeypatch, RunProgress(10, done=5), is_terminal=True)
    _, first_line, *_, last_line, trailing_text = output.split("\r")
    assert first_line.startswith(expected_prefix)
    assert len(first_line) < width
    assert last_line == " " * len(first_line)
    assert trailing_text == ""


def test_show_progress_without_terminal_logs_plain_lines(monkeypatch):
    output = capture_progress(monkeypatch, RunProgress(10, done=5), is_terminal=False)
    assert output.startswith("5/10  ")
    assert output.endswith(" left\n")
    assert "\r" not in output


def test_show_progress_interrupted_before_first_update_prints_nothing(capsys):
    with pytest.raises(KeyboardInterrupt), show_progress(RunProgress(10)):
        raise KeyboardInterrupt
    assert capsys.readouterr() == ("", "")


def test_show_progress_when_interrupted_stops_its_thread():
    initial_threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt), show_progress(RunProgress(10)):
        raise KeyboardInterrupt
    assert set(threading.enumerate()) <= initial_threads
