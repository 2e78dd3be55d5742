"""Timing of commands in a workload's project, from the start of each process to its exit."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import RUN_COMMAND_LINE, Command, build_arguments
from servers import start_evalpond_service
from workloads import Workload

BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
HISTORY_COMMAND_LINES = (
    RUN_COMMAND_LINE,
    f"{RUN_COMMAND_LINE} --reuse --baseline last",
    "evalpond export --output baseline.json",
)


@dataclass(frozen=True)
class Timing:
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float


@dataclass(frozen=True)
class BenchmarkProject:
    """A workload's project directory, and the environment that locates its servers and its warehouse."""

    workload: Workload
    directory: Path
    environment: dict[str, str]

    def time_command(self, command: Command) -> Timing:
        """Run `command` once. Exit unless every output was correct."""
        with TemporaryDirectory() as home_directory:
            variables = dict.fromkeys(("EVALPOND_HOME", "INSPECT_LOG_DIR", "XDG_DATA_HOME"), home_directory)
            project = self if command.requirement == "history" else self.extend_environment(variables)
            if command.setup_command_line:
                project.run_process(command.setup_command_line, check=False)
            timing = project.run_process(command.command_line)
        if command.count_correct:
            with (self.directory / "stdout").open(encoding="utf-8") as stdout:
                correct_count = command.count_correct(stdout)
            if correct_count != (expected_count := self.workload.result_count):
                sys.exit(f"`{command.command_line}` had {correct_count} of {expected_count} outputs correct.")
        return timing

    def extend_environment(self, variables: dict[str, str]) -> BenchmarkProject:
        """Return a copy whose environment also has `variables`."""
        return replace(self, environment=self.environment | variables)

    def run_process(self, command_line: str, check: bool = True) -> Timing:
        """Run `command_line` with its streams in the files `stdout` and `stderr`.

        With `check`, exit if its exit code is not 0.
        """
        arguments = build_arguments(command_line, self.workload.concurrency)
        stderr_path = self.directory / "stderr"
        with (self.directory / "stdout").open("wb") as stdout, stderr_path.open("wb") as stderr:
            start_time = time.perf_counter()
            process = subprocess.Popen(
                arguments, cwd=self.directory, env=self.environment, stdout=stdout, stderr=stderr
            )
            _, wait_status, usage = os.wait4(process.pid, 0)
            wall_seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        if check and process.returncode:
            error_text = stderr_path.read_text("utf-8")
            sys.exit(f"`{command_line}` exited with code {process.returncode}:\n{error_text}")
        peak_mb = usage.ru_maxrss * BYTES_PER_RSS_UNIT / 1e6
        return Timing(wall_seconds, usage.ru_utime + usage.ru_stime, peak_mb)


@contextmanager
def create_project(
    workload: Workload, commands: Iterable[Command], environment: dict[str, str]
) -> Iterator[BenchmarkProject]:
    """Yield a temporary project for `workload` that meets the requirements of `commands`."""
    requirements = {command.requirement for command in commands}
    with TemporaryDirectory() as parent_directory, ExitStack() as servers:
        # A Prefect server identifies a project by its directory name, so each project replaces the last one.
        directory = Path(parent_directory, "benchmark")
        directory.mkdir()
        workload.write_project(directory)
        project = BenchmarkProject(workload, directory, environment)
        if requirements & {"history", "export"}:
            for command_line in HISTORY_COMMAND_LINES:
                project.run_process(command_line)
        if "up" in requirements:
            service_variables = servers.enter_context(start_evalpond_service(directory, environment))
            project = project.extend_environment(service_variables)
        yield project
