"""The concurrency of a run's calls, and what the run stores."""

import asyncio
from contextlib import suppress
from pathlib import Path

import pytest

import evalpond
from evalpond.evaluators import exact
from support.cli import invoke_cli, make_echo_examples, make_model_config, query_rows, write_suite
from support.endpoint import FakeEndpoint, FakeResponse


@pytest.mark.slow
def test_results_completed_in_reverse_are_in_dataset_order_then_by_repeat():
    async def return_with_decreasing_delay(example):
        await asyncio.sleep((60 - int(example.id[1:])) / 1000)
        return example.inputs["input"]

    experiment = evalpond.evaluate(
        make_echo_examples(60), return_with_decreasing_delay, [exact()], repeats=2, max_concurrency=120
    )

    actual = [(result.example_id, result.repeat, result.output.text) for result in experiment.results]
    assert actual == [(f"e{index}", repeat, f"text {index}") for index in range(60) for repeat in (0, 1)]


@pytest.mark.slow
def test_targets_run_concurrently_under_one_run_id():
    both_models_called = asyncio.Event()

    async def respond_once_both_models_are_called(request):
        if len({received.body["model"] for received in endpoint.requests}) == 2:
            both_models_called.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(both_models_called.wait(), 5)
            return request.prompt
        return "timed out"

    with FakeEndpoint(respond_once_both_models_are_called) as endpoint:
        targets = {name: make_model_config(endpoint, model=f"openai:{name}") for name in ("b", "a")}
        run = evalpond.run(write_suite(examples=make_echo_examples(2), evaluators=["exact"], targets=targets))

    assert [experiment.target for experiment in run.experiments] == ["b", "a"]
    assert [experiment.passed for experiment in run.experiments] == [2, 2]
    assert {experiment.run_id for experiment in run.experiments} == {run.run_id}


@pytest.mark.slow
def test_api_key_echoed_by_provider_is_redacted_everywhere(monkeypatch):
    api_key = "made-up-key-0123456789"
    Path(".env").write_text(f"PROVIDER_LOGIN={api_key}")
    # The run loads `.env` into the environment. Setting the variable first makes monkeypatch remove it again.
    monkeypatch.setenv("PROVIDER_LOGIN", "")
    monkeypatch.delenv("PROVIDER_LOGIN")

    def respond_with_authorization_header(request):
        header = request.headers["Authorization"]
        return header if request.prompt == "text 0" else FakeResponse(500, {"error": {"message": header}})

    with FakeEndpoint(respond_with_authorization_header) as endpoint:
        targets = {"a": make_model_config(endpoint, api_key_env="PROVIDER_LOGIN")}
        suite_path = write_suite(examples=make_echo_examples(2), evaluators=["exact"], targets=targets)
        result = invoke_cli("run", suite_path)

    assert endpoint.requests[0].headers["Authorization"] == f"Bearer {api_key}"
    stored_text = str([query_rows(f"FROM {view}") for view in ("results", "scores", "experiments", "runs")])
    assert "$PROVIDER_LOGIN" in stored_text
    assert api_key not in stored_text + result.stdout + result.stderr
    warehouse_files = [path for path in Path(".evalpond").rglob("*") if path.is_file()]
    assert [path for path in warehouse_files if api_key.encode() in path.read_bytes()] == []
