"""The token that is the Prefect server's password."""

from evalpond.core.auth_token import get_server_token


def test_server_token_is_generated_once(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert get_server_token() == get_server_token() == (tmp_path / "evalpond/token").read_text().strip()


def test_server_token_prefers_environment_variable(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    get_server_token()
    monkeypatch.setenv("EVALPOND_TOKEN", "made-up-token-0123456789")
    assert get_server_token() == "made-up-token-0123456789"
