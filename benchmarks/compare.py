"""Time commands on workloads, and print Markdown tables row by row. See docs/performance.md."""

import argparse
import os
import platform
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from importlib.metadata import version
from itertools import filterfalse
from statistics import median

from commands import COMMANDS, INSPECT_PYTHON
from servers import BASE_ENVIRONMENT, start_model_server, start_prefect_server
from tables import OTHER_TOOLS, TABLES
from timing import BenchmarkProject, Timing, create_project
from workloads import WORKLOADS, Workload

PACKAGES = ("evalpond", "prefect", "duckdb", "pydantic-evals", "openai")
COLUMNS = ("Workload", "Command", "Runs", "Median", "Range", "Comparison", "CPU", "Peak memory")


def main() -> None:
    options = parse_options()
    tables = {name: select_rows(name, options) for name in options.tables or TABLES}
    selected_names = {name for rows in tables.values() for names in rows.values() for name in names}
    needs_prefect = any(COMMANDS[name].requirement in ("prefect", "up") for name in selected_names)
    print(describe_machine())
    with (
        start_model_server() as model_url,
        start_prefect_server() if needs_prefect else nullcontext({}) as prefect_variables,
    ):

        def build_environment(workload: Workload) -> dict[str, str]:
            variables = {"OPENAI_BASE_URL": model_url + workload.endpoint_path, "OPENAI_API_KEY": "unused"}
            return BASE_ENVIRONMENT | prefect_variables | variables

        warm_up_workload = WORKLOADS["10"]
        with create_project(warm_up_workload, [], build_environment(warm_up_workload)) as project:
            for name in sorted(selected_names & {"flow", *OTHER_TOOLS} | {"cli"}):
                project.time_command(COMMANDS[name])
        for title, rows in tables.items():
            print(f"\n{title}\n")
            print_row(*COLUMNS)
            print_row(*["---"] * len(COLUMNS))
            for workload_name, command_names in rows.items():
                workload, commands = WORKLOADS[workload_name], [COMMANDS[name] for name in command_names]
                with create_project(workload, commands, build_environment(workload)) as project:
                    print_timings(workload, time_round_robin(project, command_names, options))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"{', '.join(TABLES)} (default: all)")
    parser.add_argument("--runs", type=int, default=5, help="timed runs of each command (default: 5)")
    parser.add_argument(
        "--seconds", type=float, default=60, help="stop repeating a row after this total time (default: 60)"
    )
    parser.add_argument("--work", nargs="+", choices=WORKLOADS, default=WORKLOADS, help="workloads to run")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=COMMANDS, help="commands to run")
    parser.add_argument(
        "--skip", nargs="+", default=(), metavar="WORKLOAD/COMMAND", help="rows to skip, such as 20k/inspect"
    )
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    row_names = {
        f"{workload_name}/{command_name}"
        for table in TABLES.values()
        for workload_name, command_names in table.items()
        for command_name in command_names
    }
    for unknown_name in (set(options.tables) - TABLES.keys()) | (set(options.skip) - row_names):
        parser.error(f"unknown table or row {unknown_name!r}. See benchmarks/tables.py")
    return options


def select_rows(table_name: str, options: argparse.Namespace) -> dict[str, list[str]]:
    """Return the command names that `options` select, by workload name. Omit workloads with no command."""
    rows = {
        workload_name: [
            name
            for name in command_names
            if name in options.only and f"{workload_name}/{name}" not in options.skip
        ]
        for workload_name, command_names in TABLES[table_name].items()
        if workload_name in options.work
    }
    return {workload_name: command_names for workload_name, command_names in rows.items() if command_names}


def describe_machine() -> str:
    packages = ", ".join(f"{package} {version(package)}" for package in PACKAGES)
    script = "from importlib.metadata import version; print(version('inspect-ai'), end='')"
    inspect_version = subprocess.check_output([INSPECT_PYTHON, "-c", script], text=True)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{machine}, Python {platform.python_version()}, {packages}, inspect-ai {inspect_version}."


def time_round_robin(
    project: BenchmarkProject, command_names: list[str], options: argparse.Namespace
) -> Iterator[tuple[str, list[Timing]]]:
    """Yield each command's name and timings, in order, as soon as they are complete.

    The commands run round robin, so that drift in the machine's speed affects all of them equally.
    """
    timings_by_name: dict[str, list[Timing]] = {name: [] for name in command_names}

    def is_complete(name: str) -> bool:
        timings = timings_by_name[name]
        total_seconds = sum(timing.wall_seconds for timing in timings)
        return bool(timings) and (len(timings) == options.runs or total_seconds >= options.seconds)

    for next_name in command_names:
        while not is_complete(next_name):
            for name in filterfalse(is_complete, command_names):
                timings_by_name[name].append(project.time_command(COMMANDS[name]))
                if is_complete(next_name):
                    break
        yield next_name, timings_by_name[next_name]


def print_timings(workload: Workload, rows: Iterable[tuple[str, list[Timing]]]) -> None:
    medians: dict[str, float] = {}
    for name, timings in rows:
        seconds = [timing.wall_seconds for timing in timings]
        medians[name] = median(seconds)
        time_cells = f"{medians[name]:.2f} s", f"{min(seconds):.2f} to {max(seconds):.2f} s"
        usage_cells = (
            f"{median(timing.cpu_seconds for timing in timings):.2f} s",
            f"{max(timing.peak_mb for timing in timings):.0f} MB",
        )
        if COMMANDS[name].requirement == "up":  # The server does the work, and only the client is measured.
            usage_cells = "", ""
        comparison = format_comparison(workload, name, medians)
        print_row(workload.name, name, str(len(timings)), *time_cells, comparison, *usage_cells)


def format_comparison(workload: Workload, command_name: str, medians: dict[str, float]) -> str:
    """Compare a command's median with that of `cli`, and `cli`'s with the workload's lower bound or size."""
    seconds, cli_seconds = medians[command_name], medians.get("cli")
    if command_name == "cli" and workload.lower_bound_seconds:
        return f"{seconds / workload.lower_bound_seconds:.2f}× the lower bound"
    if command_name == "cli":
        return f"{1000 * seconds / workload.result_count:.3f} ms per result"
    if cli_seconds is None:
        return ""
    if command_name in OTHER_TOOLS:
        return f"{seconds / cli_seconds:.1f}× cli"
    return f"cli {seconds - cli_seconds:+.2f} s"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
