import pytest

from evalpond.web.auth import MAX_REQUEST_BODY_BYTES
from support.web import AUTH_TOKEN, create_client, make_saved_case

SUITE = {"name": "Saved", "cases": [make_saved_case("hi")]}


@pytest.fixture
def anonymous_client(read_only_web):
    with create_client(read_only_web.url) as client:
        yield client


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Authorization": f"Bearer {AUTH_TOKEN}"}, 200),
        ({"x-api-key": AUTH_TOKEN}, 200),
        ({"Cookie": f"auth_token={AUTH_TOKEN}"}, 200),
        ({"Cookie": "auth_token=stale", "x-api-key": AUTH_TOKEN}, 200),
        ({}, 401),
        ({"Cookie": "auth_token="}, 401),
        ({"Cookie": f"auth_token={AUTH_TOKEN[:-1]}"}, 401),
        ({"Authorization": f"Basic {AUTH_TOKEN}"}, 401),
        ({"Authorization": "Bearer oma_wrong"}, 401),
        ({"Authorization": f"Bearer {AUTH_TOKEN}x"}, 403),
        ({"x-api-key": "clé".encode()}, 403),
    ],
)
def test_api_accepts_only_valid_token_in_header_or_cookie(anonymous_client, headers, expected_status):
    assert anonymous_client.get("/api/evals", headers=headers).status_code == expected_status


def test_api_without_token_returns_structured_error(anonymous_client):
    assert anonymous_client.get("/api/evals").json()["error"].keys() == {"code", "message", "correlation_id"}


def test_page_without_token_redirects_to_login(anonymous_client):
    assert anonymous_client.get("/").headers["location"] == "/login"
    assert anonymous_client.get("/docs?a=1").headers["location"] == "/login?next=%2Fdocs%3Fa%3D1"


@pytest.mark.parametrize(("path", "expected_status"), [("/login", 200), ("/login-not", 303)])
def test_only_exact_login_path_is_public(anonymous_client, path, expected_status):
    assert anonymous_client.get(path).status_code == expected_status


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Host": "example.com"},
        {"Host": "127.0.0.1.example.com:80"},
    ],
)
def test_cross_origin_request_with_valid_token_is_rejected(read_only_web, headers):
    assert read_only_web.client.post("/api/evals/suites", json=SUITE, headers=headers).status_code == 403
    assert read_only_web.client.get("/api/evals", headers=headers).status_code == 403
    assert read_only_web.app_state.load_catalog().saved_store.list_suites() == []


def test_same_origin_post_is_accepted(web):
    headers = {"Origin": web.url, "Sec-Fetch-Site": "same-origin"}
    assert web.client.post("/api/evals/suites", json=SUITE, headers=headers).status_code == 201


@pytest.mark.parametrize(
    ("destination", "expected_status"), [("document", 200), ("iframe", 403), ("script", 403)]
)
def test_cross_site_page_request_is_accepted_only_as_navigation(read_only_web, destination, expected_status):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
    assert read_only_web.client.get("/docs", headers=headers).status_code == expected_status


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize(("excess_bytes", "expected_status"), [(0, 400), (1, 413)])
def test_only_body_over_limit_returns_413(read_only_web, is_chunked, excess_bytes, expected_status):
    body = b"{}".ljust(MAX_REQUEST_BODY_BYTES + excess_bytes)
    content = iter([body[:99], body[99:]]) if is_chunked else body
    assert read_only_web.client.post("/api/evals/suites", content=content).status_code == expected_status
