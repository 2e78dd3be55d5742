from contextlib import ExitStack

import pytest

from evalpond.web.rest import routes
from support.shared_project import enter_shared_project
from support.web import (
    serve_openai_endpoint,
    serve_web_in_process,
    web,  # noqa: F401
)


@pytest.fixture(autouse=True, scope="module")
def short_poll_interval():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routes, "_POLL_INTERVAL_SECONDS", 0.02)
        yield


@pytest.fixture
def endpoint(isolated_project):
    with serve_openai_endpoint() as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def shared_web(tmp_path_factory):
    with ExitStack() as stack:
        with enter_shared_project(tmp_path_factory):
            server = stack.enter_context(serve_web_in_process())
        yield server


@pytest.fixture
def read_only_web(isolated_project, shared_web, monkeypatch):
    """The module's shared server on an empty project, for tests that store nothing."""
    monkeypatch.chdir(shared_web.app_state.warehouse.directory.parent)
    return shared_web
