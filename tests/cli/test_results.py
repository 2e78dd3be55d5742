"""The commands `list`, `show` and `sql`."""

import pytest
from click.testing import CliRunner

from evalpond.cli import cli
from evalpond.core.summary import ExitCode
from support.cli import invoke_cli, query_rows
from support.recorded_suite import run_recorded_suite, write_recorded_suite
from support.shared_project import enter_shared_project


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """The directory of a project with two runs of `a` and `b`, and the first run's experiment ids."""
    with enter_shared_project(tmp_path_factory) as directory:
        write_recorded_suite({"a": "110", "b": "011"})
        experiment_ids = [experiment["id"] for experiment in run_recorded_suite().json["experiments"]]
        write_recorded_suite({"a": "110", "b": "100"})
        run_recorded_suite()
    return directory, experiment_ids


@pytest.fixture
def project_with_runs(shared_project, monkeypatch):
    directory, _ = shared_project
    monkeypatch.chdir(directory)


def query_flipped_ids(baseline, candidate):
    return [row["example_id"] for row in query_rows(f"FROM flips('{baseline}', '{candidate}')")]


def test_list_with_misspelled_suite_suggests_nearest_name(project_with_runs):
    assert invoke_cli("list", "siute").stdout == "'siute' has no experiments. Did you mean 'suite'?\n"


@pytest.mark.parametrize("arguments", [["show"], ["show", "abcd"], ["sql", "SELEC"]])
def test_command_with_unknown_run_or_invalid_query_is_rejected(arguments):
    assert invoke_cli(*arguments).exit_code == ExitCode.BAD_INPUT


def test_sql_with_json_prints_numbers_as_json_numbers(project_with_runs):
    query = "SELECT 0.5 AS half, sum(n) AS total, NULL AS blank FROM range(3) t(n)"
    assert invoke_cli("sql", query, "--json").json == [{"half": 0.5, "total": 3, "blank": None}]


def test_sql_with_duplicate_column_names_prints_every_column(project_with_runs):
    [row] = invoke_cli("sql", "SELECT 1 AS passed, 2 AS passed", "--json").json
    assert list(row.values()) == [1, 2]


def test_sql_with_dash_reads_query_from_stdin(project_with_runs):
    assert "é" in CliRunner().invoke(cli, ["sql", "-"], input="-- A comment\nSELECT 'é' AS x").stdout


def test_flips_accepts_id_prefixes(project_with_runs, shared_project):
    _, (baseline_id, candidate_id) = shared_project
    assert query_flipped_ids(baseline_id[:8], candidate_id[:8]) == ["e0", "e2"]


@pytest.mark.parametrize(
    ("baseline", "candidate", "expected_ids"),
    [("suite/a@v1", "suite/b@v1", ["e0", "e2"]), ("suite/a", "suite/b", ["e1"]), ("suite/a", "suite/a", [])],
)
def test_flips_accepts_labels(project_with_runs, baseline, candidate, expected_ids):
    assert query_flipped_ids(baseline, candidate) == expected_ids


def test_flips_joins_with_comparisons(project_with_runs):
    rows = query_rows("FROM comparisons c, flips(c.baseline, c.candidate) WHERE metric = 'pass_rate'")
    assert sorted(row["example_id"] for row in rows) == ["e0", "e1", "e2"]


@pytest.mark.parametrize(("baseline", "candidate"), [("suite/a", "suite/a@v9"), ("suite/a@v9", "suite/a")])
def test_flips_with_unknown_experiment_is_rejected(project_with_runs, baseline, candidate):
    result = invoke_cli("sql", f"FROM flips('{baseline}', '{candidate}')")

    assert result.exit_code == ExitCode.BAD_INPUT
    assert "there is no experiment 'suite/a@v9'" in result.stderr
