import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from evalpond.core.summary import ExitCode
from evalpond.suites.suite import load_suite
from support.cli import invoke_cli
from support.endpoint import FakeEndpoint


@pytest.fixture
def import_file():
    """A function that imports a file with the command line, and returns the loaded suite."""

    def import_file(file, *options, output_directory="out"):
        result = invoke_cli("import", file, "--to", output_directory, *options)
        assert result.exit_code == ExitCode.OK, result.stderr
        return load_suite(Path(output_directory, "suite.yaml"))

    return import_file


@pytest.fixture
def import_records(import_file):
    """Like `import_file`, after writing each record to the file as a line of JSON."""

    def import_records(file_name, records, *options, **kwargs):
        Path(file_name).write_text("\n".join(map(json.dumps, records)))
        return import_file(file_name, *options, **kwargs)

    return import_records


@pytest.fixture
def run_with_output(monkeypatch):
    """A function that runs the imported suite against a model that always gives one output."""

    def run_with_output(output, *options):
        with FakeEndpoint(lambda request: output) as endpoint:
            monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
            monkeypatch.setenv("OPENAI_API_KEY", "made-up")
            result = invoke_cli("run", "out/suite.yaml", "--json", *options)
        [experiment] = result.json["experiments"]
        return SimpleNamespace(exit_code=result.exit_code, experiment=experiment, requests=endpoint.requests)

    return run_with_output
