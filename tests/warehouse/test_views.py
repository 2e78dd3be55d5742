import shutil
from pathlib import Path

import duckdb
import pytest

from support.cli import invoke_cli, query_rows

DOCUMENTED_COLUMN_QUERIES = [
    "SELECT dataset_version, name FROM datasets",
    "SELECT dataset_version, example_id, inputs->>'input', reference, metadata, tags FROM examples",
    "SELECT experiment_id, run_id, status, partial, created_at, flow_run_id, config FROM experiments",
    "SELECT experiment_id, example_id, example_hash, repeat, status, output, passed, error, error_kind,"
    " latency_ms, input_tokens, output_tokens, cost_usd, trace_id, messages, model FROM results",
    "SELECT experiment_id, example_id, repeat, evaluator, score, passed, reason, error, cost_usd FROM scores",
]


def query_database_file(query, directory=".evalpond", read_only=False):
    with duckdb.connect(Path(directory, "warehouse.duckdb"), read_only) as connection:
        return connection.execute(query).fetchall()


def replace_with_empty_database(path):
    """Do what a DuckDB client does when it opens `path` after the file was deleted."""
    path.unlink()
    duckdb.connect(path).close()


@pytest.mark.slow
def test_views_of_empty_warehouse_have_documented_columns():
    for query in DOCUMENTED_COLUMN_QUERIES:
        assert query_rows(query) == [], query
        assert query_database_file(query) == [], query


@pytest.mark.slow
def test_views_created_before_run_show_its_rows(run_experiment):
    invoke_cli("list")
    run_experiment(1)
    for query in DOCUMENTED_COLUMN_QUERIES:
        assert len(query_rows(query)) == 1, query
        assert len(query_database_file(query)) == 1, query


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a[1]", "a*", "a?", 'it\'s "so"', "status=x", "{results} $1 %s é"])
def test_directory_with_special_characters_reads_only_its_own_files(name, run_experiment, monkeypatch):
    monkeypatch.setenv("EVALPOND_HOME", "a1")
    run_experiment(5)
    monkeypatch.setenv("EVALPOND_HOME", name)
    assert len(run_experiment(2).results) == 2
    rows = query_database_file("SELECT status, count(*) FROM results GROUP BY ALL", name, read_only=True)
    assert rows == [("ok", 2)]


@pytest.mark.slow
@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_refresh_after_relocation_preserves_user_objects(relocate, run_experiment, monkeypatch):
    run_experiment(2)
    query_database_file("CREATE TABLE notes AS SELECT 7; CREATE VIEW mine AS SELECT count(*) FROM results")
    relocate(".evalpond", "elsewhere")
    monkeypatch.setenv("EVALPOND_HOME", "elsewhere")

    assert run_experiment(3).version == 2
    assert query_database_file("FROM notes, mine", "elsewhere") == [(7, 5)]


@pytest.mark.slow
@pytest.mark.parametrize("object_type", ["TABLE", "VIEW"])
def test_refresh_preserves_user_object_with_name_of_view(object_type, run_experiment, monkeypatch):
    run_experiment(2)
    query_database_file(f"DROP VIEW metrics; CREATE {object_type} metrics AS SELECT 7")
    shutil.move(".evalpond", "elsewhere")
    monkeypatch.setenv("EVALPOND_HOME", "elsewhere")

    run_experiment(3)

    rows = query_database_file("SELECT *, (SELECT count(*) FROM results) FROM metrics", "elsewhere")
    assert rows == [(7, 5)]


@pytest.mark.parametrize("delete_database", [Path.unlink, replace_with_empty_database])
def test_command_after_database_file_is_deleted_recreates_views(delete_database, run_experiment):
    run_experiment(2)
    delete_database(Path(".evalpond/warehouse.duckdb"))
    invoke_cli("list")
    assert query_database_file("SELECT count(*) FROM results") == [(2,)]
