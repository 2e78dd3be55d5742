import json
from dataclasses import dataclass

import pytest

from evalpond.core.summary import RunSummary
from evalpond.warehouse.experiments import find_run
from evalpond.warehouse.warehouse import Warehouse
from support.cli import invoke_cli
from support.endpoint import FakeEndpoint
from support.recorded_suite import write_jsonl
from support.shared_project import isolate_project

UNTRUSTED_TEXT = (
    "a<b & <b>bold</b> </script><!-- <script>window.ran=1</script><img src=x.png> <!--rows--> "
    "[bold red]x[/] [link](https://example.com) \x1b]0;title\x07\x1b[2J\x9b\u202e 日本語 😀"
)


@dataclass
class StoredRun:
    warehouse: Warehouse
    run: RunSummary


@pytest.fixture(scope="session")
def untrusted_text():
    return UNTRUSTED_TEXT


@pytest.fixture(scope="session")
def store_run(tmp_path_factory):
    """A function that runs `suite` in a new project, or in the project of `previous_run`.

    `examples` become the dataset, and `outputs` become `outputs.jsonl`.
    """

    def run_suite(suite, examples, outputs=(), previous_run=None):
        project_directory = (
            previous_run.warehouse.directory.parent if previous_run else tmp_path_factory.mktemp("project")
        )
        (project_directory / "suite.yaml").write_text(json.dumps({"dataset": "examples.jsonl", **suite}))
        write_jsonl(project_directory / "examples.jsonl", examples)
        write_jsonl(project_directory / "outputs.jsonl", outputs)
        warehouse = Warehouse(project_directory / ".evalpond")
        # Module and session fixtures call this before `isolated_project` has cleared the environment.
        with pytest.MonkeyPatch.context() as patch:
            isolate_project(patch, project_directory)
            patch.setenv("EVALPOND_HOME", str(warehouse.directory))
            result = invoke_cli("run", "suite.yaml")
        assert "Report: " in result.stdout, result.stderr
        return StoredRun(warehouse, find_run(warehouse))

    return run_suite


@pytest.fixture(scope="session")
def shop_run(store_run):
    """A run of 4 examples. Target `priced` passes 3. Target `logged` passes 1, fails 2 and lacks 1 output."""
    examples = [
        {"id": "refund", "question": "refund", "reference": "refund", "tags": ["billing"]},
        {"id": "invoice", "question": "invoice", "reference": "invoice", "tags": ["billing"]},
        {"id": "parcel", "question": "parcel", "reference": "parcel", "tags": ["shipping"]},
        {"id": "markup", "question": UNTRUSTED_TEXT, "reference": "plain", "tags": ["<i>odd</i>"]},
    ]
    outputs = [
        {"id": "refund", "text": "refund"},
        {"id": "invoice", "text": "Ask Accounts"},
        {"id": "markup", "text": UNTRUSTED_TEXT},
    ]
    with FakeEndpoint() as endpoint:
        suite = {
            "name": "shop",
            "prompt": "{{ question }}",
            "evaluators": ["exact"],
            "targets": {
                "priced": {"model": "openai:m", "base_url": endpoint.url, "price": {"input": 1, "output": 2}},
                "logged": {"outputs": "outputs.jsonl", "column": "text"},
            },
            "gate": {"min_pass_rate": 0.5},
        }
        return store_run(suite, examples, outputs)
