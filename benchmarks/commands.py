"""The commands that are timed. Each runs in a workload's project directory."""

import json
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TextIO

SCRIPT_DIRECTORY = Path(__file__).with_name("scripts")
BIN_DIRECTORY = Path(sys.executable).parent
# Inspect's pins conflict with constraints.txt, so `make benchmark` installs it in a separate environment.
INSPECT_PYTHON = BIN_DIRECTORY.parent / "inspect" / "bin" / "python"
EXECUTABLES = {
    **{name: BIN_DIRECTORY / name for name in ("evalpond", "pytest", "python")},
    "inspect": INSPECT_PYTHON,
}
RUN_COMMAND_LINE = "evalpond run suite.yaml --json"
COUNT_QUERY = "SELECT count(*) AS n FROM results WHERE passed GROUP BY experiment_id"


@dataclass(frozen=True)
class Command:
    """A command line to time.

    Attributes:
        command_line: May contain the placeholders `{scripts}` and `{concurrency}`.
        count_correct: Returns the number of correct outputs from stdout. If None, only the exit code is
            checked.
        requirement: A Prefect server, `evalpond up`, a warehouse with the `history` of two runs, or an
            `export` in `baseline.json`. Except with `history`, each run has a new warehouse.
        setup_command_line: Runs first, and is not timed.
    """

    command_line: str
    count_correct: Callable[[TextIO], int] | None = None
    requirement: Literal["prefect", "up", "history", "export"] | None = None
    setup_command_line: str | None = None


def build_arguments(command_line: str, concurrency: int | None) -> list[str]:
    """Split `command_line`, resolve its executable and fill in its placeholders."""
    program, *templates = shlex.split(command_line)
    arguments = [template.format(scripts=SCRIPT_DIRECTORY, concurrency=concurrency) for template in templates]
    return [str(EXECUTABLES[program]), *arguments]


def count_priced_passes(stdout: TextIO) -> int:
    experiments = json.load(stdout)["experiments"]
    return sum(experiment["passed"] for experiment in experiments if experiment["cost_usd"])


def count_paired_examples(stdout: TextIO) -> int:
    comparisons = json.load(stdout)["comparisons"]
    return next(comparison["n"] for comparison in comparisons if comparison["metric"] == "pass_rate")


def count_passed_rows(stdout: TextIO) -> int:
    return sum(json.loads(line)["passed"] for line in stdout)


def parse_printed_count(stdout: TextIO) -> int:
    return int(stdout.read())


def parse_query_count(stdout: TextIO) -> int:
    return json.load(stdout)[0]["n"]


COMMANDS = {
    "cli": Command(RUN_COMMAND_LINE, count_priced_passes),
    "flow": Command(f"{RUN_COMMAND_LINE} --prefect", count_priced_passes, "prefect"),
    "python": Command("python {scripts}/run_evalpond_api.py {concurrency}", parse_printed_count),
    # The plugins that the test suite uses, if they are installed, take seconds to load.
    "pytest": Command("pytest suite.yaml --disable-plugin-autoload -p evalpond -p no:cacheprovider"),
    "rest": Command("python {scripts}/run_evalpond_rest.py", parse_printed_count, "up"),
    "pydantic-evals": Command("python {scripts}/run_pydantic_evals.py {concurrency}", parse_printed_count),
    "inspect": Command("inspect {scripts}/run_inspect.py {concurrency}", parse_printed_count),
    "help": Command("evalpond --help"),
    "import": Command("python -c 'import evalpond'"),
    "sql": Command(f"evalpond sql --json '{COUNT_QUERY}'", parse_query_count, "history"),
    "report": Command("evalpond report --output report.html", None, "history"),
    "compare": Command(
        "evalpond compare sums/adder0@v1 sums/adder0@v2 --json", count_paired_examples, "history"
    ),
    "export": Command("evalpond export sums/adder0@v1 --output export.json", None, "history"),
    "export-jsonl": Command("evalpond export sums/adder0@v1 --format jsonl", count_passed_rows, "history"),
    "load-export": Command(
        "evalpond compare baseline.json baseline.json --json", count_paired_examples, "export"
    ),
    "resume": Command(
        "evalpond resume --budget 99 --json",
        count_priced_passes,
        setup_command_line=f"{RUN_COMMAND_LINE} --budget 0.005",
    ),
    "baseline": Command(
        f"{RUN_COMMAND_LINE} --baseline last", count_paired_examples, setup_command_line=RUN_COMMAND_LINE
    ),
}
