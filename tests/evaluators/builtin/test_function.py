import asyncio
import json
import sys
import threading
from decimal import Decimal
from functools import partial

import pytest

from evalpond import evaluate
from evalpond.core import user_code
from evalpond.core.errors import BadInput, CallAbortedError
from evalpond.core.types import Example, Output, Score
from evalpond.evaluators import python
from evalpond.evaluators.base import EvaluatorContext
from support.cli import make_echo_examples

INVALID_RETURN_VALUES = [
    *(None, float("nan"), float("inf"), "yes", [1], 10**400),
    *(Score(), Score(1, passed="no"), Score("1")),
]


@pytest.mark.parametrize(
    ("return_value", "expected_score", "passed"),
    [
        (True, 1.0, True),
        (False, 0.0, False),
        (0.5, 0.5, True),
        (-3, -3.0, False),
        (Decimal(250), 250.0, True),
        (Score(0.9, passed=False), 0.9, False),
        (Score(passed=True), 1.0, True),
    ],
)
def test_valid_return_value_becomes_float_score(score, return_value, expected_score, passed):
    result = score(lambda: return_value, "a")
    assert result.score == expected_score
    assert type(result.score) is float
    assert result.passed is passed


def test_returned_score_fields_get_declared_types(score):
    numpy = pytest.importorskip("numpy")
    raw_score = Score(numpy.float32(0.25), numpy.True_, ["why"], {1: numpy.arange(2), "nan": float("nan")})
    result = score(lambda: raw_score, "a")
    assert json.dumps(result.score) == "0.25"
    assert result.passed is True
    assert result.reason == '["why"]'
    assert result.metadata == {"1": [0, 1], "nan": None}


def test_returned_numpy_bool_becomes_bool(score):
    numpy = pytest.importorskip("numpy")
    assert score(lambda: numpy.False_, "a").passed is False


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize(
    "function",
    [lambda: 1 / 0, lambda: sys.exit(0), *(lambda value=value: value for value in INVALID_RETURN_VALUES)],
)
def test_exception_or_invalid_return_value_is_evaluator_error(score, function, negate):
    result = score(python(function, negate=negate), "a")
    assert result.score is None
    assert result.passed is None
    assert result.error


def test_exception_message_has_secrets_redacted(score, monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up-value")

    def raise_timeout():
        raise TimeoutError("sent made-up-value")

    assert score(raise_timeout, "a").error == "TimeoutError: sent $MY_KEY"


def test_call_aborted_error_propagates(score):
    async def abort_call():
        raise CallAbortedError

    with pytest.raises(CallAbortedError):
        score(abort_call, "a")


def test_task_cancellation_propagates():
    async def cancel_evaluation():
        context = EvaluatorContext(Example(inputs={}), Output("a"))
        task = asyncio.create_task(python(lambda: True).evaluate(context, None))
        asyncio.get_running_loop().call_soon(task.cancel)
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_evaluation())


def test_arguments_are_injected_by_parameter_name(score):
    async def record_arguments(context, /, example, *, reference, output, unrelated=7):
        return Score(1, metadata={"arguments": [context, example.inputs, reference, output.text, unrelated]})

    result = score(python(record_arguments, extract=r"\d"), "a 4", 0, inputs={"q": "x"}, context="db")
    assert result.metadata == {"arguments": ["db", {"q": "x"}, 0, "4", 7], "extracted": "4"}


def test_reference_parameter_with_blank_reference_gets_its_default(score):
    assert score(lambda reference="none": reference == "none", "a", " ").passed


def test_required_reference_parameter_without_reference_raises_bad_input(score):
    with pytest.raises(BadInput, match="needs a reference"):
        score(lambda reference: True, "a")


def test_mutating_arguments_leaves_originals_unchanged(score):
    def edit_arguments(output, reference, example):
        output.text = ""
        output.contexts[0].clear()
        reference.pop()
        return example.inputs.pop("lock") is not None

    output, reference, inputs = Output("a", contexts=[{"k": 1}]), ["b"], {"lock": threading.Lock()}
    assert score(edit_arguments, output, reference, inputs=inputs).passed
    assert output == Output("a", contexts=[{"k": 1}])
    assert reference == ["b"]
    assert list(inputs) == ["lock"]


def test_function_with_unresolvable_annotations_is_called(score):
    def is_short(output: TypeCheckingOnly) -> TypeCheckingOnly:  # noqa: F821
        return len(output.text) < 3

    assert score(is_short, "a").passed is True


def test_blocked_sync_function_times_out(score):
    release_event = threading.Event()
    result = score(python(lambda: release_event.wait(), timeout=0.02), "a")
    release_event.set()
    assert result.passed is None
    assert "timeout" in result.error


def test_blocked_async_function_times_out_without_affecting_next_call(score, monkeypatch):
    monkeypatch.setattr(user_code, "CANCELLATION_TIMEOUT_SECONDS", 0.01)
    release_event = threading.Event()

    async def wait_for_release():
        return release_event.wait(5)

    result = score(python(wait_for_release, timeout=0.02), "a")
    release_event.set()
    assert result.passed is None
    assert "timeout" in result.error
    assert score(wait_for_release, "a").passed


@pytest.mark.slow
def test_io_bound_function_runs_concurrently():
    barrier = threading.Barrier(4, timeout=20)
    experiment = evaluate(
        make_echo_examples(4), lambda example: "a", [lambda: barrier.wait() >= 0], quiet=True
    )
    assert experiment.pass_rate == 1


def serialize_config(function):
    return json.dumps(python(function).describe())


def is_within_limit(output, limit, client):
    return len(output.text) < limit


def test_describe_ignores_addresses_of_bound_arguments():
    first_function = partial(is_within_limit, limit=1, client=object())
    second_function = partial(is_within_limit, limit=1, client=object())
    assert serialize_config(first_function) == serialize_config(second_function)


def test_describe_changes_with_bound_arguments():
    function = partial(is_within_limit, limit=1, client=object())
    assert serialize_config(function) != serialize_config(partial(function, limit=2))


def test_describe_without_source_depends_on_bytecode():
    assert serialize_config(eval("lambda: 1")) == serialize_config(eval("lambda: 1"))
    assert serialize_config(eval("lambda: 1")) != serialize_config(eval("lambda: 2"))
