"""One sample project for all contract tests, in which each suite runs at most once."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.cli import invoke_cli
from support.endpoint import FakeEndpoint, FakeResponse
from support.provider_responses import RESPONSES_BY_PROVIDER


def build_response(request):
    prefix = request.path.split("/")[1]
    if prefix in RESPONSES_BY_PROVIDER:
        return RESPONSES_BY_PROVIDER[prefix][0]
    if prefix == "service":
        return {"reply": {"text": "Paris"}}
    if request.path.endswith("/experiments"):
        return {"id": "pushed"}
    if request.path.endswith("/embeddings"):
        vectors = [{"index": index, "embedding": [1.0, 0.0]} for index in range(len(request.body["input"]))]
        return {"data": vectors, "usage": {"prompt_tokens": 1, "total_tokens": 1}}
    if request.body["model"] == "grader":
        return json.dumps({"reason": "Fixed.", "score": 1})
    return FakeResponse(500) if request.prompt == "unavailable" else "Paris"


class SampleProject:
    """A copy of the `project/` directory, with `ORIGIN` replaced by the origin of `endpoint`."""

    def __init__(self, directory, endpoint):
        self.directory = directory
        self.data_directory = directory / ".evalpond"
        self.endpoint = endpoint
        self.origin = endpoint.url.removesuffix("/v1")
        self._summaries = {}
        for source_path in (Path(__file__).parent / "project").iterdir():
            text = source_path.read_text("utf-8").replace("ORIGIN", self.origin)
            (directory / source_path.name.removesuffix(".txt")).write_text(text, "utf-8")

    def invoke_json(self, *arguments):
        return invoke_cli(*arguments, "--json").json

    def run_suite(self, name):
        """Return the `--json` summary of the suite's only run."""
        if name not in self._summaries:
            self._summaries[name] = self.invoke_json("run", f"{name}.yaml")
        return self._summaries[name]

    def export_run(self, name):
        return invoke_cli("export", self.run_suite(name)["run_id"]).json

    def query_rows(self, query):
        return self.invoke_json("sql", query)

    def query_run(self, name, columns, view):
        """Select `columns` from the rows of `view` that belong to the run of the suite `name`."""
        experiment_ids = [experiment["id"] for experiment in self.run_suite(name)["experiments"]]
        return self.query_rows(f"SELECT {columns} FROM {view} WHERE experiment_id IN {experiment_ids}")

    def mask_origin(self, text):
        return text.replace(self.origin, "ORIGIN")

    @contextmanager
    def activate(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.directory)
            patch.setenv("OPENAI_BASE_URL", self.endpoint.url)
            patch.setenv("OPENAI_API_KEY", "contract-test-key")
            for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
                patch.delenv(name)
            yield self


@pytest.fixture(scope="session")
def contract_endpoint():
    with FakeEndpoint(build_response) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def shared_sample_project(tmp_path_factory, contract_endpoint):
    return SampleProject(tmp_path_factory.mktemp("contracts"), contract_endpoint)


@pytest.fixture
def project(isolated_project, shared_sample_project):
    with shared_sample_project.activate() as sample_project:
        yield sample_project
