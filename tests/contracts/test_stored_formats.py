"""SQL names, JSON output and the files under `.evalpond/`."""

import json
import re
from pathlib import Path

import duckdb
import pytest

from contracts.snapshot import UUID_PATTERN, assert_matches_snapshot, collect_keys
from support.cli import invoke_cli

pytestmark = pytest.mark.xdist_group("contracts")


def read_json_lines(paths):
    return [json.loads(line) for path in paths for line in path.read_text("utf-8").splitlines() if line]


def collect_run_keys(document):
    """Collect keys except a suite's evaluator names and settings, which the hash snapshots cover."""
    user_key_pattern = re.compile(r"\.(changed_settings|config\.evaluators|config\.target|identity)\b")
    return {path: keys for path, keys in collect_keys(document).items() if not user_key_pattern.search(path)}


def list_column_paths(name, column_type):
    """Expand a struct into its fields, so that adding a field is an addition."""
    if column_type.id == "list":
        return list_column_paths(f"{name}[]", column_type.children[0][1])
    if column_type.id == "struct":
        return [
            path for key, child in column_type.children for path in list_column_paths(f"{name}.{key}", child)
        ]
    return [f"{name} {column_type}"]


def list_columns(relation):
    columns = zip(relation.columns, relation.types, strict=True)
    return [path for name, column_type in columns for path in list_column_paths(name, column_type)]


@pytest.fixture
def database(project):
    project.run_suite("evaluators")
    with duckdb.connect(project.data_directory / "warehouse.duckdb", read_only=True) as connection:
        yield connection


def test_table_columns_match_snapshot(project, database):
    tables = {
        directory.name: list_columns(database.read_parquet(str(directory / "*.parquet")))
        for directory in (project.data_directory / "tables").iterdir()
    }
    assert_matches_snapshot("sql_tables", tables)


def test_view_columns_match_snapshot(database):
    rows = database.execute("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall()
    assert_matches_snapshot("sql_views", {name: list_columns(database.view(name)) for (name,) in rows})


def test_flips_macro_columns_match_snapshot(database):
    assert_matches_snapshot("sql_flips", list_columns(database.sql("SELECT * FROM flips('a', 'b')")))


def test_view_comment_is_unchanged(database):
    """A view with any other comment counts as the user's, and is never refreshed."""
    rows = database.execute("SELECT DISTINCT comment FROM duckdb_views() WHERE NOT internal").fetchall()
    assert rows == [("Kept up to date by evalpond",)]


def test_score_metadata_keys_match_snapshot(project):
    rows = project.query_run("evaluators", "evaluator, json_keys(metadata) AS keys", "scores")
    keys_by_evaluator = {}
    for row in rows:
        keys_by_evaluator.setdefault(row["evaluator"], set()).update(row["keys"] or ())
    assert_matches_snapshot(
        "score_metadata", {name: sorted(keys) for name, keys in keys_by_evaluator.items() if keys}
    )


def test_stored_status_values_match_snapshot(project):
    rows = project.query_run("incomplete", "example_id, status, outcome, error_kind", "results")
    summary = project.run_suite("incomplete")
    values = {
        "run": {key: summary[key] for key in ("status", "exit_code")},
        "results": {row.pop("example_id"): row for row in rows},
    }
    assert_matches_snapshot("status_values", values)


def test_json_output_keys_match_snapshot(project):
    summary = project.run_suite("incomplete")
    experiment_ids = [experiment["id"] for experiment in project.run_suite("targets")["experiments"]]
    outputs = {
        "run": summary,
        "run --dry-run": project.invoke_json("run", "incomplete.yaml", "--dry-run"),
        "compare": project.invoke_json("compare", *experiment_ids[:2], "--gate", "no_regression=true"),
        "calibrate": project.invoke_json("calibrate", "calibration.yaml"),
        "show": project.invoke_json("show", summary["run_id"]),
        "list": [row for row in project.invoke_json("list") if row["run_id"] == summary["run_id"]],
        "list SUITE": project.invoke_json("list", "incomplete"),
        "list --suites": project.invoke_json("list", "--suites"),
    }
    assert_matches_snapshot(
        "json_output", {name: collect_run_keys(output) for name, output in outputs.items()}
    )


def test_dataset_metric_keys_match_snapshot(project):
    metrics = project.run_suite("evaluators")["experiments"][0]["dataset_metrics"]
    assert_matches_snapshot("dataset_metrics", {name: sorted(values) for name, values in metrics.items()})


def test_export_keys_match_snapshot(project):
    run_id = project.run_suite("incomplete")["run_id"]
    lines = invoke_cli("export", run_id, "--format", "jsonl").stdout.splitlines()
    csv_header = invoke_cli("export", run_id, "--format", "csv").stdout.splitlines()[0]
    exports = {
        "json": collect_run_keys(project.export_run("incomplete")),
        "jsonl": collect_keys([json.loads(line) for line in lines]),
        "csv": csv_header.lstrip("\ufeff").split(","),
    }
    assert_matches_snapshot("export_keys", exports)


def test_push_body_keys_match_snapshot(project, monkeypatch):
    monkeypatch.setenv("EVALPOND_PUSH_URL", project.origin)
    monkeypatch.setenv("EVALPOND_PUSH_KEY", "contract-push-key")
    invoke_cli("run", "models.yaml", "--push")
    [request] = [request for request in project.endpoint.requests if request.path == "/v1/experiments"]
    keys = collect_keys(request.body)
    assert_matches_snapshot(
        "push_keys", {path: keys[path] for path in keys if not path.startswith("$.evalpond.")}
    )


def test_run_file_keys_match_snapshot(project):
    run_id = project.run_suite("incomplete")["run_id"]
    patterns = {
        "manifest": f"manifests/{run_id}.json",
        "journal": f"journals/{run_id}/*/*.journal",
        "ledger": f"journals/{run_id}/ledger.*",
        "sealed shard": f"journals/{run_id}/*/*.open",
    }
    keys = {
        name: collect_run_keys(read_json_lines(project.data_directory.glob(pattern)))
        for name, pattern in patterns.items()
    }
    assert_matches_snapshot("run_file_keys", keys)


def test_run_file_names_match_snapshot(project):
    run_id = project.run_suite("incomplete")["run_id"]
    paths = [
        path.relative_to(project.data_directory).as_posix() for path in project.data_directory.rglob("*")
    ]
    names = {
        re.sub(r"\b[0-9a-f]{16}\b", "HASH", UUID_PATTERN.sub("UUID", path))
        for path in paths
        if run_id in path or "/" not in path
    }
    assert_matches_snapshot("run_file_names", sorted(names))


def test_deletion_file_keys_match_snapshot(project, monkeypatch):
    run_id = project.invoke_json("run", "datasets.yaml", "--baseline", "none")["run_id"]
    documents, unlink = [], Path.unlink

    def read_and_unlink(path, missing_ok=False):
        if path.name == "deleting.json":
            documents.append(json.loads(path.read_bytes()))
        unlink(path, missing_ok=missing_ok)

    monkeypatch.setattr(Path, "unlink", read_and_unlink)
    invoke_cli("delete", run_id, "--yes")
    assert_matches_snapshot("deletion_keys", collect_keys(documents))
