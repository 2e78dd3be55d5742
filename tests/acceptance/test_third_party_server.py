"""A suite against a third-party OpenAI-compatible server, mlx-lm's, with a real model."""

import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from evalpond.core.summary import ExitCode
from support.cli import invoke_cli, query_rows, wait_until, write_suite
from support.requirements import require_dependency
from support.shared_project import enter_shared_project

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("third_party_server")]


@pytest.fixture(scope="module")
def model_directory():
    require_dependency(find_spec("mlx_lm"), "mlx-lm, from `make ci-tools`")
    from huggingface_hub import try_to_load_from_cache

    weights_path = require_dependency(
        try_to_load_from_cache(MODEL, "model.safetensors"), f"{MODEL}, from `make ci-tools`"
    )
    return Path(weights_path).parent


@pytest.fixture(scope="module")
def base_url(model_directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "mlx_lm", "server", "--model", model_directory]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}) as server:
        try:
            wait_until(lambda: server.poll() is not None or is_listening(port), poll_interval_seconds=0.1)
            assert server.poll() is None, "mlx-lm's server did not start"
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def results(tmp_path_factory, model_directory, base_url):
    """The result rows of one run, by example id."""
    target = {"model": f"openai:{model_directory}", "base_url": base_url, "temperature": 0, "concurrency": 1}
    example = {"inputs": {"question": QUESTION}, "reference": "Paris"}
    with enter_shared_project(tmp_path_factory):
        write_suite(
            examples=[
                {"id": "complete", **example, "max_tokens": 20},
                {"id": "truncated", **example, "max_tokens": 2},
            ],
            evaluators=["contains"],
            targets={"mlx": target | {"price": {"input": 1, "output": 2}}},
        )
        result = invoke_cli("run", "suite.yaml", "--json")
        assert result.exit_code == ExitCode.OK, result.stderr
        rows = query_rows("SELECT * FROM results")
    assert len(rows) == 2
    return {row["example_id"]: row for row in rows}


def test_complete_output_passes(results):
    assert results["complete"]["status"] == "ok"
    assert results["complete"]["passed"] is True


def test_output_at_max_tokens_is_truncated(results):
    assert results["truncated"]["status"] == "truncated"
    assert results["truncated"]["passed"] is False
    assert results["truncated"]["output_tokens"] == 2


def test_input_tokens_are_read_from_usage(results):
    assert results["complete"]["input_tokens"] == results["truncated"]["input_tokens"] > len(QUESTION.split())


def test_cost_is_computed_from_usage(results):
    row = results["complete"]
    assert row["cost_usd"] == pytest.approx((row["input_tokens"] + 2 * row["output_tokens"]) / 1e6)
