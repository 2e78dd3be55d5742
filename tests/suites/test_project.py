from pathlib import Path
from types import SimpleNamespace

import pytest

from evalpond import run
from support.cli import make_echo_examples, make_model_config, write_suite
from support.endpoint import FakeEndpoint

pytestmark = pytest.mark.xdist_group("project_run")


def respond_as_target_or_judge(request):
    return '{"reason": "ok", "score": 1}' if "Good?" in str(request.body) else "an output"


@pytest.fixture(scope="module")
def subdirectory_run(tmp_path_factory):
    """A run from a subdirectory, of a suite that takes its target, judge and limits from the project."""
    project_directory = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch, FakeEndpoint(respond_as_target_or_judge) as endpoint:
        for name in ("EVALPOND_HOME", "EVALPOND_PUSH_URL"):
            patch.delenv(name, raising=False)
        patch.chdir(project_directory)
        targets = {"shared": make_model_config(endpoint)}
        write_suite(
            "evalpond.yaml", suites=["checks"], judge="shared", limits={"concurrency": 1}, targets=targets
        )
        evaluators = [{"type": "judge", "criteria": "Good?"}]
        write_suite("checks/a.yml", name="judged", examples=make_echo_examples(5), evaluators=evaluators)
        patch.chdir("checks")
        completed_run = run("judged", ["shared"])
    return SimpleNamespace(run=completed_run, endpoint=endpoint, project_directory=project_directory)


def test_run_from_subdirectory_uses_project_target_as_judge(subdirectory_run):
    assert subdirectory_run.run.experiments[0].passed == 5


def test_run_from_subdirectory_uses_project_limits(subdirectory_run):
    assert subdirectory_run.endpoint.peak_in_flight == 1


def test_run_from_subdirectory_writes_to_project_warehouse(subdirectory_run):
    assert Path(subdirectory_run.run.report).is_relative_to(subdirectory_run.project_directory / ".evalpond")
