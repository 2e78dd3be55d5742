import asyncio
import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from evalpond import BadInput, Dataset, Model, Output, Score, Usage, aevaluate, evaluate
from evalpond.core.summary import ExitCode
from evalpond.evaluators import exact
from support.cli import invoke_cli, make_echo_examples, make_model_config, query_rows, run_python_script
from support.endpoint import FakeEndpoint


def get_input(example):
    return example.inputs["input"]


async def get_input_async(example):
    return get_input(example)


def make_circular_list():
    circular_list = []
    circular_list.append(circular_list)
    return circular_list


def make_nested_list(depth):
    return json.loads("[" * depth + "]" * depth)


UNUSUAL_VALUES = {
    "circular": make_circular_list(),
    "deep": make_nested_list(400),
    "keys": {(1, 2): "a", None: "\ud83d"},
    "surrogate key": {"\ud83d": 1},
    "numbers": [float("nan"), float("inf"), 10**400],
    "mixed": [{1, 2}, b"\xff", date(2020, 1, 2), "\ud83d", float("nan")],
}
DETAILED_OUTPUT = Output(
    "a",
    parsed={"n": 0},
    tool_calls=[{"name": "find", "arguments": {"q": 1}}],
    contexts=["c"],
    messages=[{"role": "user", "content": "?"}],
    usage=Usage(3, 4),
    model="m",
    cost_usd=0.25,
    latency_ms=12.5,
    trace_id="t",
    metadata={"k": [None]},
)


@pytest.mark.slow
def test_evaluate_in_script_imports_no_heavy_package():
    result = run_python_script(
        "import sys, evalpond\n"
        "from evalpond.evaluators import exact\n"
        "evalpond.evaluate([{'input': 'a', 'reference': 'a'}], lambda example: 'a', [exact()])\n"
        "assert not {'prefect', 'pyarrow', 'numpy', 'scipy'} & sys.modules.keys()\n"
    )
    assert result.stderr == ""
    assert result.exit_code == ExitCode.OK


def test_evaluate_prints_summary(capfd):
    evaluate(make_echo_examples(1), get_input, [exact()], name="mine")
    stdout = capfd.readouterr().out
    assert "mine" in stdout
    assert "100" in stdout


def test_evaluate_with_quiet_prints_nothing(capfd):
    for _ in range(2):  # The second run also has a comparison to print.
        evaluate(make_echo_examples(1), get_input, quiet=True)
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_evaluate_counts_versions_per_suite_and_target():
    Path("cases.csv").write_text("input,expected\na,a\n")
    labels = [
        evaluate(Dataset.from_file("cases.csv"), get_input, quiet=True, **kwargs).label
        for kwargs in [{}, {}, {"name": "other"}, {"suite": "other"}]
    ]
    assert labels == ["cases/get_input@v1", "cases/get_input@v2", "cases/other@v1", "other/get_input@v1"]


@pytest.mark.parametrize("target", [get_input, get_input_async])
def test_evaluate_in_running_loop_completes(target):
    async def run_notebook_cell():
        return evaluate(make_echo_examples(3), target, [exact()])

    assert asyncio.run(run_notebook_cell()).passed == 3


@pytest.mark.slow
def test_concurrent_aevaluate_calls_get_distinct_versions():
    async def gather_runs():
        return await asyncio.gather(
            *(aevaluate(make_echo_examples(3), get_input_async, [exact()]) for _ in range(2))
        )

    experiments = asyncio.run(gather_runs())
    assert [experiment.passed for experiment in experiments] == [3, 3]
    assert {experiment.version for experiment in experiments} == {1, 2}


def test_model_call_inside_function_target_is_priced():
    with FakeEndpoint() as endpoint:
        model = Model(**make_model_config(endpoint, price={"input": 1, "output": 2}))
        experiment = evaluate(
            make_echo_examples(3), lambda example: model.complete(get_input(example)), [exact()]
        )
    assert experiment.passed == 3
    assert experiment.cost_usd == pytest.approx(60e-6)


def test_output_is_stored_with_all_fields():
    experiment = evaluate(make_echo_examples(1), lambda example: DETAILED_OUTPUT)
    assert experiment.results[0].output == DETAILED_OUTPUT


def test_output_reaches_evaluator_with_all_fields():
    def record_output(output, context):
        context.append(output)
        return True

    outputs = []
    evaluate(make_echo_examples(1), lambda example: DETAILED_OUTPUT, [record_output], context=outputs)
    assert outputs == [DETAILED_OUTPUT]


@pytest.mark.slow
def test_score_is_exported_with_all_fields():
    def check_output():
        return Score(0.75, reason="why", metadata={"m": 1})

    experiment = evaluate(make_echo_examples(1), lambda example: DETAILED_OUTPUT, [check_output])
    score = json.loads(experiment.to_json())["results"][0]["scores"]["check_output"]
    assert score["score"] == 0.75
    assert score["passed"] is True
    assert score["reason"] == "why"
    assert score["metadata"] == {"m": 1}


class TestNonJsonInputs:
    @pytest.fixture
    def result(self):
        inputs = {"day": date(2020, 1, 2), "price": Decimal("1.10"), "raw": b"\xff", "object": object()}
        return evaluate(
            [{"inputs": inputs}], lambda example: example.inputs == inputs, [exact("true")]
        ).results[0]

    def test_target_receives_original_values(self, result):
        assert result.passed is True

    def test_result_stores_values_as_text(self, result):
        assert result.inputs["day"] == "2020-01-02"
        assert result.inputs["price"] == "1.10"


@pytest.mark.parametrize(
    ("text", "repaired_text"),
    [
        ("cut \ud83d", "cut ?"),
        ("a\0b\x1b[2J\u2028", None),
        ("'); DROP VIEW results; --", None),
        pytest.param("é" * 9_000_000, None, marks=pytest.mark.slow),
    ],
    ids=["surrogate", "controls", "sql", "huge"],
)
def test_unusual_output_text_is_stored(text, repaired_text):
    experiment = evaluate([{"input": text[:50], "reference": "a"}], lambda example: text, [exact()])
    is_text_equal = experiment.results[0].output.text == (repaired_text or text)  # A diff would be too slow.
    assert is_text_equal
    assert experiment.failed == 1


@pytest.mark.slow
@pytest.mark.parametrize("value", UNUSUAL_VALUES.values(), ids=UNUSUAL_VALUES)
@pytest.mark.parametrize("location", ["return value", "output", "score"])
def test_unusual_value_in_one_example_does_not_stop_experiment(value, location):
    def produce_output(example):
        return_values = {"return value": value, "output": Output("a", metadata={"key": value}), "score": "a"}
        return return_values[location] if example.id == "e0" else "a"

    def check_output(example):
        return Score(1, metadata={"key": value} if location == "score" and example.id == "e0" else {})

    experiment = evaluate(make_echo_examples(2), produce_output, [check_output])
    assert experiment.results[1].passed
    assert len(json.loads(experiment.to_json())["results"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "error", [SystemExit(1), asyncio.CancelledError(), StopIteration(), OSError("full")], ids=repr
)
def test_exception_in_user_code_fails_only_its_example(error):
    def produce_output(example):
        if example.id == "e0":
            raise error
        return "a"

    def check_output(example):
        if example.id == "e1":
            raise error
        return True

    experiment = evaluate(make_echo_examples(3), produce_output, [check_output])
    assert [result.outcome for result in experiment.results] == ["error", "eval_error", "passed"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["../../up", "a/b@v2", "it's {x} $y [1]*", "日本語 🙂", "x" * 300])
def test_name_with_special_characters_is_never_used_as_path(name, tmp_path):
    experiment = evaluate(make_echo_examples(1), get_input, [exact(name=name)], name=name, suite=name)
    assert query_rows("SELECT suite, target FROM scorecard") == [{"suite": name, "target": name}]
    assert invoke_cli("show", experiment.label, "--json").json["run_id"] == experiment.run_id
    assert [path.name for path in tmp_path.iterdir()] == [".evalpond"]


@pytest.mark.parametrize(
    ("kwargs", "expected_message"),
    [
        ({"repeat": 2}, "'repeats'"),
        ({"repeats": 0}, "repeats"),
        ({"max_concurrency": 0}, "concurrency"),
        ({"gate": {"min_pass_rate": 90}}, "0.9"),
        ({"suite": 7}, "suite"),
        ({"dataset": []}, "example"),
        ({"target": None}, "not a target"),
    ],
)
def test_invalid_argument_raises_bad_input_before_storing(kwargs, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        evaluate(**{"dataset": make_echo_examples(1), "target": get_input, "evaluators": [exact()], **kwargs})
    assert query_rows("FROM experiments") == []


@pytest.mark.slow
def test_ctrl_c_stores_partial_results_before_interrupting_script():
    result = run_python_script(
        "import os, signal, time, evalpond\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def target(example):\n"
        "    if example.id == 'e2':\n"
        "        os.kill(os.getpid(), signal.SIGINT)\n"
        "    time.sleep(0.05)\n"
        "    return 'a'\n"
        f"evalpond.evaluate({make_echo_examples(200)}, target, max_concurrency=1, quiet=True)\n"
        "print('continued')\n"
    )
    assert result.stdout == ""
    assert "KeyboardInterrupt" in result.stderr
    [row] = query_rows("SELECT status, no_verdict FROM experiments")
    assert row["status"] == "incomplete"
    assert row["no_verdict"] >= 3
