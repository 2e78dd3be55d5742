"""Pushes to a server that is not evalpond."""

import asyncio

import pytest

from evalpond import aevaluate, evaluate
from evalpond.core.summary import ExitCode
from evalpond.evaluators import exact
from evalpond.integrations.push import client, payload
from support.cli import invoke_cli, make_echo_examples
from support.echo_suite import write_echo_suite
from support.endpoint import FakeEndpoint, FakeResponse

API_KEY = "the-key-of-the-other-server"


@pytest.fixture
def server(monkeypatch):
    with FakeEndpoint(lambda request: FakeResponse(201)) as endpoint:
        monkeypatch.setenv("EVALPOND_PUSH_URL", endpoint.url.removesuffix("v1"))
        monkeypatch.setenv("EVALPOND_PUSH_KEY", API_KEY)
        yield endpoint


def echo_input(example):
    return example.inputs["input"]


def evaluate_echo(**options):
    return evaluate(make_echo_examples(1), echo_input, [exact()], **options)


def test_push_sends_jangada_fields_without_optional_nulls(server):
    write_echo_suite(3, output_overrides={"e1": "no", "e2": None})
    invoke_cli("run", "suite.yaml", "--push")
    [request] = server.requests
    assert request.path == "/v1/experiments"
    assert request.headers["x-api-key"] == API_KEY
    assert request.body["name"] == "bot"
    assert request.body["datasetName"] == "suite"
    aggregate = {"exact": 0.5, "evalCostUsd": 0, "p50_ms": None, "count": 3, "errors": 1, "evalErrors": 0}
    assert request.body["aggregate"] == aggregate
    _, failed_result, error_result = request.body["runs"]
    assert failed_result == {
        "inputs": {"input": "text 1"},
        "output": {"text": "no"},
        "reference": "text 1",
        "scores": [{"evaluatorKey": "exact", "score": 0}],
        "latencyMs": 0,
    }
    assert error_result["output"] is None
    assert error_result["scores"] == []
    assert error_result["error"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("response", "timeout_seconds", "expected_message"),
    [
        (FakeResponse(401, f"{API_KEY} is unknown"), 15, "HTTP 401: $EVALPOND_PUSH_KEY is unknown"),
        (FakeResponse(307, headers={"Location": "/elsewhere"}), 15, "redirects are not followed"),
        (FakeResponse(200, "<html>Sign in</html>"), 15, "not JSON"),
        (FakeResponse(should_disconnect=True), 15, "broke"),
        (FakeResponse(stream_chunks=[b" ", 0.05] * 400), 0.4, "no response within"),
    ],
    ids=["authentication error", "redirect", "not JSON", "disconnect", "timeout"],
)
def test_push_with_failed_request_only_warns(
    server, monkeypatch, response, timeout_seconds, expected_message
):
    monkeypatch.setattr(client, "PUSH_TIMEOUT_SECONDS", timeout_seconds)
    server.handler = lambda request: response
    result = invoke_cli("run", write_echo_suite(2), "--push", "--json")
    [experiment] = result.json["experiments"]
    assert result.exit_code == ExitCode.OK
    assert experiment["pushed"] is False
    assert len(server.requests) == 1
    assert expected_message in experiment["push_error"]
    assert expected_message in result.stderr
    assert API_KEY not in result.stdout + result.stderr


@pytest.mark.parametrize("variable_name", ["EVALPOND_PUSH_URL", "EVALPOND_PUSH_KEY"])
def test_push_with_unset_variable_sends_nothing(server, monkeypatch, variable_name):
    monkeypatch.delenv(variable_name)
    experiment = evaluate_echo(push=True)
    assert experiment.pushed is False
    assert server.requests == []
    assert f"{variable_name} is not set" in experiment.summary()["push_error"]


def test_push_over_size_limit_sends_nothing(server, monkeypatch):
    monkeypatch.setattr(payload, "MAX_PUSH_BYTES", 100)
    assert "a push is limited to" in evaluate_echo(push=True).push_error
    assert server.requests == []


def test_evaluate_without_push_sends_nothing(server):
    assert evaluate_echo().pushed is False
    assert server.requests == []


@pytest.mark.slow
def test_push_in_running_event_loop_succeeds(server):
    async def run_notebook_cell():
        return evaluate_echo(push=True), await aevaluate(
            make_echo_examples(1), echo_input, [exact()], push=True
        )

    assert [experiment.pushed for experiment in asyncio.run(run_notebook_cell())] == [True, True]
    assert len(server.requests) == 2
