from contextlib import contextmanager

import pytest

from support.shared_project import isolate_project


@pytest.fixture(scope="session")
def open_prefect_project(prefect_server, tmp_path_factory):
    """A context manager for module-scoped fixtures: an empty project that uses the shared Prefect server.

    The server applies to subprocesses and to this process. It yields a `MonkeyPatch`.
    """
    from prefect import settings
    from prefect.logging.handlers import APILogWorker

    @contextmanager
    def open_project():
        connection = {settings.PREFECT_API_URL: prefect_server.env["PREFECT_API_URL"]}
        with pytest.MonkeyPatch.context() as patch, settings.temporary_settings(connection):
            isolate_project(patch, tmp_path_factory.mktemp("project"))
            for name, value in prefect_server.env.items():
                patch.setenv(name, value)
            yield patch
            APILogWorker.drain_all()

    return open_project
