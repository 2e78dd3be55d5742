"""The `schema` option with a pydantic class."""

from pydantic import BaseModel, Field

from support.endpoint import FakeEndpoint
from support.provider_responses import RESPONSES_BY_PROVIDER


class Rating(BaseModel):
    # This property has the same name as a JSON Schema keyword.
    maximum: int = Field(le=5)


def test_output_that_fails_validation_is_kept_unparsed(make_model_target, call_target):
    with FakeEndpoint(lambda request: '{"maximum": 8}') as endpoint:
        output = call_target(make_model_target(endpoint, retries=0, schema=Rating))
    assert output.text == '{"maximum": 8}'
    assert output.parsed is None
    assert "less than or equal to 5" in output.metadata["schema_error"]


def test_anthropic_schema_with_constraint_has_it_in_description(make_model_target, call_target):
    response_body, _ = RESPONSES_BY_PROVIDER["anthropic"]
    with FakeEndpoint(lambda request: response_body) as endpoint:
        call_target(make_model_target(endpoint, model="anthropic:m", schema=Rating))
    schema = endpoint.requests[0].body["output_config"]["format"]["schema"]
    assert schema["additionalProperties"] is False
    assert schema["properties"] == {
        "maximum": {"title": "Maximum", "type": "integer", "description": "{maximum: 5}"}
    }
