import re

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from support.web import make_saved_case

CHECKS = [not_a_server_error, response_schema_conformance, status_code_conformance]
SUITE_ID = "existing"


def test_openapi_page_loads_only_local_resources(web):
    urls = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", web.client.get("/docs").text)
    assert len(urls) == 4
    for url in urls:
        assert re.match(r"/\w", url)
        assert web.client.get(url).status_code == 200


@pytest.mark.slow
def test_generated_requests_get_responses_that_match_schema(web, endpoint):
    document = web.client.get("/openapi.json").json()
    schema = schemathesis.openapi.from_dict(document).include(path_regex="^/api/")
    status_codes = set()
    for parse_result in schema.get_all_operations():
        operation = parse_result.ok()
        status_codes |= check_operation(web, operation, GenerationMode.POSITIVE)
        if operation.body:
            status_codes |= check_operation(web, operation, GenerationMode.NEGATIVE)
    assert status_codes >= {200, 201, 202, 400, 404}


def check_operation(web, operation, generation_mode):
    """Send generated requests to `operation`, validate the responses, and return their status codes."""
    status_codes = set()

    def check_request(request):
        response = request.call(web.url, headers={"Authorization": f"Bearer {web.token}"})
        request.validate_response(response, checks=CHECKS)
        status_codes.add(response.status_code)

    @settings(max_examples=12, suppress_health_check=list(HealthCheck))
    @given(operation.as_strategy(generation_mode=generation_mode))
    def check_generated_request(request):
        check_request(request)
        # Random ids all return 404, so each request is repeated on a suite that exists.
        web.save_suite(make_saved_case("hi", id="0"), id=SUITE_ID)
        make_request_plausible(request)
        check_request(request)

    check_generated_request()
    return status_codes


def make_request_plausible(request):
    """Point `request` at the existing suite, and make the cases in its body scorable."""
    for fields, key in ((request.body, "suiteId"), (request.path_parameters, "suite_id")):
        if hasattr(fields, "keys") and key in fields:
            fields[key] = SUITE_ID
    cases = request.body.get("cases") if isinstance(request.body, dict) else None
    for case in cases if isinstance(cases, list) else ():
        if isinstance(case, dict):
            expected = case.get("expected") or make_saved_case("hi")["expected"]
            case.update(model=None, evaluators=[], expected=expected)
