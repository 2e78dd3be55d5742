"""The artifacts and events that flow runs publish to a real Prefect server."""

import json
from pathlib import Path

import pytest

from support.cli import make_echo_examples, make_model_config, run_python_script, wait_until, write_suite
from support.endpoint import FakeEndpoint, FakeResponse

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("prefect")]

EXAMPLE_COUNT = 12
SCRIPT = """
import json, os, sys
from evalpond.flows import run_suite
from evalpond.tasks import artifacts

def run_flow(suite, **options):
    return run_suite(suite, return_state=True, **options).name

states = {"first": run_flow("published")}
os.environ["EVALPOND_DASHBOARD_URL"] = "http://127.0.0.1:4300"
states["regression"] = run_flow("published")
states["authentication error"] = run_flow("published", targets=["revoked"])
states["missing suite"] = run_flow("missing")
artifacts.create_markdown_artifact = None
states["publish error"] = run_flow("unpublished")
print(json.dumps({"states": states, "is_dask_imported": "distributed" in sys.modules}))
"""


@pytest.fixture(scope="module", autouse=True)
def script_result(open_prefect_project):
    """The result of `SCRIPT`, whose target is correct only in the first run."""

    def respond_correctly_in_first_run(request):
        return request.prompt if len(endpoint.requests) <= EXAMPLE_COUNT else "wrong"

    with (
        open_prefect_project(),
        FakeEndpoint(respond_correctly_in_first_run) as endpoint,
        FakeEndpoint(lambda request: FakeResponse(401, "key expired")) as revoked_endpoint,
    ):
        project_targets = {"revoked": make_model_config(revoked_endpoint)}
        Path("evalpond.yaml").write_text(json.dumps({"targets": project_targets}))
        suite = {
            "examples": make_echo_examples(EXAMPLE_COUNT),
            "evaluators": ["exact"],
            "targets": {"a": make_model_config(endpoint)},
        }
        write_suite("published.yaml", gate={"no_regression": True}, **suite)
        write_suite("unpublished.yaml", **suite)
        return run_python_script(SCRIPT)


@pytest.fixture(scope="module")
def events(script_result, prefect_server):
    """The emitted events, by name, suite and target."""

    def read_all_events():
        resource = {"labels": {"evalpond.suite": ["published", "missing", "unpublished"]}}
        events = prefect_server.post("events/filter", {"filter": {"resource": resource}})["events"]
        return len(events) >= 5 and events

    return {
        (event["event"], event["resource"]["evalpond.suite"], event["resource"].get("evalpond.target")): event
        for event in wait_until(read_all_events)
    }


def list_artifact_versions(server, key):
    """Return the artifacts with `key`, the oldest first."""
    return server.post("artifacts/filter", {"artifacts": {"key": {"any_": [key]}}, "sort": "CREATED_DESC"})[
        ::-1
    ]


def test_flow_runs_end_in_state_of_their_outcome(script_result):
    assert script_result.json["states"] == {
        "first": "Inconclusive",
        "regression": "GateFailed",
        "authentication error": "Incomplete",
        "missing suite": "BadInput",
        "publish error": "Completed",
    }


def test_flow_runs_without_cluster_do_not_import_dask(script_result):
    assert script_result.json["is_dask_imported"] is False


def test_publish_run_with_error_logs_warning(script_result):
    assert "artifacts could not be published" in script_result.stderr


def test_verdict_artifact_has_version_per_run(prefect_server):
    first, second = (artifact["data"] for artifact in list_artifact_versions(prefect_server, "published--a"))
    assert first.startswith("**Gate inconclusive**")
    assert second.startswith("**Gate failed**")
    assert "is worse than" in second


def test_table_artifact_lists_metrics(prefect_server):
    tables = list_artifact_versions(prefect_server, "published--a--table")
    assert [table["type"] for table in tables] == ["table"] * 2
    assert {"Metric": "Passed", "Value": "12 of 12"} in json.loads(tables[0]["data"])
    assert {"Metric": "Passed", "Value": "0 of 12"} in json.loads(tables[1]["data"])


def test_report_artifact_without_dashboard_url_is_path(prefect_server):
    artifact, _ = list_artifact_versions(prefect_server, "published--a--report")
    assert artifact["flow_run_id"] in artifact["data"]


def test_report_artifact_with_dashboard_url_is_link(prefect_server):
    _, artifact = list_artifact_versions(prefect_server, "published--a--report")
    assert artifact["data"] == f"[Open the report](http://127.0.0.1:4300/runs/{artifact['flow_run_id']})"


def test_progress_artifact_of_complete_run_is_100_percent(prefect_server):
    artifacts = list_artifact_versions(prefect_server, "published--a--progress")
    assert [artifact["type"] for artifact in artifacts] == ["progress"] * 2
    assert [artifact["data"] for artifact in artifacts] == [100] * 2


def test_flow_runs_emit_event_per_outcome(events):
    assert events.keys() == {
        ("evalpond.gate.inconclusive", "published", "a"),
        ("evalpond.gate.failed", "published", "a"),
        ("evalpond.regression", "published", "a"),
        ("evalpond.run.broken", "published", "revoked"),
        ("evalpond.run.broken", "missing", None),
    }


def test_broken_run_event_includes_reason(events):
    assert "key expired" in events["evalpond.run.broken", "published", "revoked"]["payload"]["message"]
