"""Shell completion, in process and through the script that bash users load."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from evalpond.cli import cli
from support.cli import invoke_cli, write_suite
from support.echo_suite import write_echo_suite
from support.shared_project import enter_shared_project

FILE_COMPLETION = "FILES"
LINES_WITHOUT_MATCHES = ["run nope -t ", "run --gate x --junit out/a.xml --baseline z", "show "]
BASH_DRIVER = f"""
    compopt() {{ echo {FILE_COMPLETION}; }}
    COMP_WORDS=(evalpond "$@") COMP_CWORD=$#
    _evalpond_completion evalpond
    printf '%s\\n' "${{COMPREPLY[@]}}"
"""


def invoke_completion(instruction, **variables):
    """Return the stdout of click's completion `instruction`, such as `bash_source`."""
    result = CliRunner().invoke(
        cli, prog_name="evalpond", env={"_EVALPOND_COMPLETE": instruction, **variables}
    )
    assert result.exit_code == 0
    assert result.stderr == ""
    return result.stdout


def complete_in_process(line):
    """Return the completions at the end of `line`."""
    stdout = invoke_completion(
        "bash_complete", COMP_WORDS=f"evalpond {line}", COMP_CWORD=str(line.count(" ") + 1)
    )
    items = (item.split(",", 1) for item in stdout.split())
    return [FILE_COMPLETION if item_type == "file" else value for item_type, value in items]


def complete_in_bash(line):
    """Return the completions at the end of `line`, as bash gets them from the installed command."""
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-c", invoke_completion("bash_source") + BASH_DRIVER, "bash", *line.split(" ")]
    result = subprocess.run(command, env={**os.environ, "PATH": search_path}, capture_output=True, text=True)
    assert result.returncode == 0
    assert result.stderr == ""
    return result.stdout.split()


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """The directory of a project with one run, and that run's id."""
    with enter_shared_project(tmp_path_factory) as directory:
        write_suite("evalpond.yaml", targets={"big": {"model": "openai:big"}, "b$(x)": {"model": "openai:x"}})
        return directory, invoke_cli("run", write_echo_suite(2, file="refunds.yaml"), "--json").json["run_id"]


@pytest.fixture
def run_id(shared_project, monkeypatch):
    """Change to the shared project, and return the id of its run."""
    directory, run_id = shared_project
    monkeypatch.chdir(directory)
    return run_id


@pytest.mark.usefixtures("run_id")
def test_suite_completion_lists_builtin_and_project_suites():
    assert complete_in_process("run re") == ["reasoning-logic", "refunds"]


@pytest.mark.slow
@pytest.mark.usefixtures("run_id")
def test_suite_completion_without_match_falls_back_to_files():
    assert complete_in_bash("run ./") == [FILE_COMPLETION]


@pytest.mark.usefixtures("run_id")
def test_target_completion_lists_shell_safe_project_and_suite_targets():
    assert complete_in_process("run refunds -t b") == ["big", "bot"]


@pytest.mark.slow
def test_run_completion_lists_run_ids_and_experiment_labels(run_id):
    assert complete_in_bash("delete ") == [run_id, "refunds/bot@v1"]


@pytest.mark.parametrize("line", LINES_WITHOUT_MATCHES)
@pytest.mark.parametrize(
    ("project_content", "complete_line"),
    [
        pytest.param(b"", complete_in_process, id="empty"),
        # This file causes a logged warning, which pytest would capture in process.
        pytest.param(b"targets: [\xe9", complete_in_bash, id="invalid", marks=pytest.mark.slow),
    ],
)
def test_completion_without_matches_has_no_side_effects(line, project_content, complete_line):
    Path("evalpond.yaml").write_bytes(project_content)

    assert set(complete_line(line)) <= {FILE_COMPLETION}
    assert [file.name for file in Path().iterdir()] == ["evalpond.yaml"]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_completion_script_is_generated_for_other_shells(shell):
    assert f"_EVALPOND_COMPLETE={shell}_complete" in invoke_completion(f"{shell}_source")
