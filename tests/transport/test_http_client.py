"""The HTTP client's use of proxies and certificates."""

import shutil
import ssl
import subprocess
from base64 import b64encode

import pytest

from support.endpoint import FakeEndpoint
from support.requirements import require_dependency


@pytest.fixture
def endpoint():
    with FakeEndpoint(lambda request: "direct") as endpoint:
        yield endpoint


@pytest.fixture
def proxy(monkeypatch):
    with FakeEndpoint(lambda request: "proxied") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1").replace("//", "//me:word@"))
        yield proxy


@pytest.fixture(scope="module")
def certificate_path(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1. Its private key is `key.pem` in the same directory."""
    require_dependency(shutil.which("openssl"), "openssl")
    directory = tmp_path_factory.mktemp("certificate")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory / "cert.pem"


@pytest.fixture
def https_endpoint(certificate_path, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ssl_context.load_cert_chain(certificate_path, certificate_path.with_name("key.pem"))
    with FakeEndpoint(ssl_context=ssl_context) as endpoint:
        yield endpoint


def test_request_with_http_proxy_is_sent_to_proxy(endpoint, proxy, make_model_target, call_target):
    assert call_target(make_model_target(endpoint)).text == "proxied"
    assert proxy.requests[0].headers["Proxy-Authorization"] == f"Basic {b64encode(b'me:word').decode()}"


@pytest.mark.usefixtures("proxy")
def test_request_with_host_in_no_proxy_is_direct(endpoint, make_model_target, call_target, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert call_target(make_model_target(endpoint)).text == "direct"


def test_request_with_netrc_file_ignores_it(endpoint, make_model_target, call_target, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password made-up\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    call_target(make_model_target(endpoint))
    assert "Authorization" not in endpoint.requests[0].headers


def test_https_with_untrusted_certificate_sends_no_request(https_endpoint, make_model_target, call_target):
    assert "SSL_CERT_FILE" in str(call_target(make_model_target(https_endpoint)))
    assert not https_endpoint.requests


def test_https_with_ssl_cert_file_trusts_it(
    https_endpoint, certificate_path, make_model_target, call_target, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
    assert call_target(make_model_target(https_endpoint)).text == "hi"


def test_https_without_certificate_variables_trusts_certifi(
    https_endpoint, certificate_path, make_model_target, call_target, monkeypatch
):
    monkeypatch.setattr("certifi.where", lambda: str(certificate_path))
    assert call_target(make_model_target(https_endpoint)).text == "hi"


def test_https_with_ssl_cert_dir_ignores_certifi(
    https_endpoint, certificate_path, make_model_target, call_target, monkeypatch, tmp_path
):
    monkeypatch.setattr("certifi.where", lambda: str(certificate_path))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert "SSL_CERT_FILE" in str(call_target(make_model_target(https_endpoint)))
