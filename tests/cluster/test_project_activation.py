import os

import pytest

from evalpond.cluster.project_activation import activate_project
from evalpond.cluster.protocol import ProjectPaths
from evalpond.core.errors import BadInput


def test_activate_project_while_another_is_active_raises_bad_input(tmp_path):
    with (
        activate_project(ProjectPaths(tmp_path, tmp_path / "one")),
        pytest.raises(BadInput, match="only one project at a time"),
        activate_project(ProjectPaths(tmp_path, tmp_path / "other")),
    ):
        pass


def test_activate_project_on_exit_removes_added_environment_variables(tmp_path):
    with activate_project(ProjectPaths(tmp_path, tmp_path / "one")):
        os.environ["FROM_DOTENV"] = "made-up"
    assert "FROM_DOTENV" not in os.environ
