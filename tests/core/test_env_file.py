"""Reading and loading a project's `.env`."""

import os
from pathlib import Path

import pytest

from evalpond import Model
from evalpond.core.errors import BadInput
from evalpond.core.files import load_env_file, read_env_file
from support.endpoint import FakeEndpoint


def test_model_call_outside_run_uses_project_env_file(monkeypatch):
    Path("evalpond.yaml").touch()
    Path(".env").write_text("FILED_API_KEY=made-up-key-from-the-file\n")
    Path("notebooks").mkdir()
    monkeypatch.chdir("notebooks")
    with FakeEndpoint() as endpoint:
        Model("openai:m", base_url=endpoint.url, api_key_env="FILED_API_KEY").complete("hi")
    del os.environ["FILED_API_KEY"]
    assert endpoint.requests[0].headers["authorization"] == "Bearer made-up-key-from-the-file"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_env_file_returns_values_without_setting_them(tmp_path, encoding):
    (tmp_path / ".env").write_text("FILED_API_KEY=made-up\n", encoding)
    assert read_env_file(tmp_path) == {"FILED_API_KEY": "made-up"}
    assert "FILED_API_KEY" not in os.environ


def test_read_env_file_without_file_returns_empty_dict(tmp_path):
    assert read_env_file(tmp_path) == {}


@pytest.mark.parametrize(
    ("comment_line_count", "expected_message"), [(1, "is binary"), (20, "a variable cannot be set")]
)
def test_load_env_file_with_appended_utf16_line_raises_bad_input(
    tmp_path, comment_line_count, expected_message
):
    comments = b"# The keys of this project\n" * comment_line_count
    (tmp_path / ".env").write_bytes(comments + "ADDED=b\r\n".encode("utf-16-le"))
    with pytest.raises(BadInput, match=rf"\.env: {expected_message}"):
        load_env_file(tmp_path)
