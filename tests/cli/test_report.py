"""The `report` command."""

import json
from pathlib import Path

import pytest

from evalpond.core.summary import ExitCode
from support.cli import invoke_cli, make_echo_examples, write_suite
from support.shared_project import enter_shared_project


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """A project directory and the ids of its two runs.

    The runs read outputs from outside the project, so local paths appear in settings, errors and problems.
    """
    run_ids = []
    with enter_shared_project(tmp_path_factory) as directory:
        for _ in range(2):
            outputs_file = tmp_path_factory.mktemp("private&directory") / "outputs.jsonl"
            outputs_file.write_text(json.dumps({"id": "e0", "text": f"See\n{Path.cwd()}/x and /usr/bin/env"}))
            write_suite(
                name="<b>shop</b>",
                examples=make_echo_examples(2),
                evaluators=["exact"],
                gate={"max_error_rate": 1},
                targets={"logged": {"outputs": str(outputs_file)}},
            )
            run_ids.append(invoke_cli("run", "suite.yaml", "--json").json["run_id"])
    return directory, run_ids


@pytest.fixture
def run_ids(shared_project, monkeypatch):
    """Change to the shared project, and return its run ids."""
    directory, run_ids = shared_project
    monkeypatch.chdir(directory)
    return run_ids


def test_report_recreates_deleted_file_at_same_path(run_ids):
    report_path = Path(invoke_cli("report", run_ids[0][:8]).stdout.strip())
    report_path.unlink()

    assert invoke_cli("report", run_ids[0]).stdout.strip() == str(report_path)
    assert run_ids[0] in report_path.read_text("utf-8")


def test_report_all_prints_index_path(run_ids):
    assert invoke_cli("report", "--all", "-o", "site").stdout.strip() == str(Path("site/index.html"))


def test_report_all_removes_local_paths(run_ids, tmp_path, tmp_path_factory):
    invoke_cli("report", "--all", "-o", tmp_path)

    site_html = "".join(file.read_text("utf-8") for file in tmp_path.iterdir())
    assert str(tmp_path_factory.getbasetemp()) not in site_html
    assert "private" not in site_html
    assert "…/outputs.jsonl has no output" in site_html
    assert "…/x and /usr/bin/env" in site_html


@pytest.mark.slow
@pytest.mark.xdist_group("browser")
def test_report_all_links_index_with_every_report(run_ids, browser, tmp_path):
    invoke_cli("report", "--all", "-o", tmp_path / "site")

    with browser.new_page() as page:
        page.goto((tmp_path / "site/index.html").as_uri())
        assert page.locator("#runs a").all_text_contents() == ["<b>shop</b>"] * 2
        page.click("#runs a")
        page.wait_for_url(f"**/{run_ids[1]}.html")
        page.click("text=All runs")
        page.wait_for_url("**/site/index.html")


@pytest.mark.parametrize(
    "arguments", [["nosuchrun"], ["abcd", "--all"], ["-o", "."], ["--all", "-o", "suite.yaml"]]
)
def test_report_with_invalid_arguments_is_rejected(run_ids, arguments):
    result = invoke_cli("report", *arguments)

    assert result.exit_code == ExitCode.BAD_INPUT
    assert result.stdout == ""
