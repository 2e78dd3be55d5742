"""REST paths and fields, and the files that the server writes."""

import asyncio
import json
import threading
from pathlib import Path

from contracts.snapshot import assert_matches_snapshot, collect_keys, collect_schema_keys
from support.cli import wait_until
from support.endpoint import FakeEndpoint
from support.web import make_saved_case, serve_web_in_process


def describe_operation(operation, document):
    bodies = {"request": operation.get("requestBody", {}), **operation["responses"]}
    description = {
        name: collect_schema_keys(body.get("content", {}).get("application/json", {}).get("schema"), document)
        for name, body in bodies.items()
        if body
    }
    if parameters := operation.get("parameters"):
        description["parameters"] = [f"{parameter['in']} {parameter['name']}" for parameter in parameters]
    return description


def test_openapi_paths_and_fields_match_snapshot():
    with serve_web_in_process() as server:
        document = server.client.get("/openapi.json").json()
    operations = {
        f"{method.upper()} {path}": describe_operation(operation, document)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    assert_matches_snapshot("rest_operations", operations)


def test_server_file_keys_match_snapshot(monkeypatch):
    data_directory = Path(".evalpond")
    progress_was_read = threading.Event()

    async def respond_after_progress(request):
        await asyncio.to_thread(progress_was_read.wait, 30)
        return request.prompt

    with FakeEndpoint(respond_after_progress) as endpoint, serve_web_in_process() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        monkeypatch.setenv("OPENAI_API_KEY", "contract-test-key")
        server.save_suite(make_saved_case("text"), id="saved")
        request = {"suiteId": "saved", "target": {"type": "model", "id": "m"}}
        run_id = server.client.post("/api/evals/runs", json=request).json()["runId"]
        try:
            wait_until((data_directory / "progress" / f"{run_id}.json").exists, 30)
            paths = [*data_directory.glob(f"*/{run_id}.json"), *data_directory.glob("suites/*.json")]
            keys = {
                path.relative_to(data_directory).as_posix().replace(run_id, "UUID"): collect_keys(
                    json.loads(path.read_bytes())
                )
                for path in paths
                if path.parent.name != "manifests"
            }
        finally:
            progress_was_read.set()
        wait_until(lambda: server.client.get(f"/api/evals/runs/{run_id}").json()["state"] == "finished", 30)
    assert_matches_snapshot("server_file_keys", keys)
