"""The event loop on which users' async targets and evaluators run."""

import asyncio
import signal
import threading
import time
from contextvars import ContextVar
from functools import partial
from pathlib import Path

import httpx
import pytest

from evalpond import Model, aevaluate, evaluate, run
from evalpond.core import user_code
from evalpond.core.callables import run_in_daemon_thread
from evalpond.core.errors import CallAbortedError
from evalpond.core.user_code import FunctionCall, FunctionTimeoutError
from evalpond.engine.execution import context as run_context
from evalpond.evaluators import exact
from evalpond.evaluators.custom import CustomEvaluator
from evalpond.targets.function import FunctionTarget
from support.cli import make_echo_examples, make_model_config, run_python_script, write_suite
from support.endpoint import FakeEndpoint, FakeResponse, make_chat_completion

PRICE = {"input": 1, "output": 2}
CALL_COST_USD = 20e-6
REQUEST_ID = ContextVar("request_id")


def call_aevaluate(*args, **kwargs):
    return asyncio.run(aevaluate(*args, **kwargs))


with_both_entry_points = pytest.mark.parametrize("entry_point", [evaluate, call_aevaluate])


@pytest.fixture
def press_ctrl_c():
    """A function that interrupts the main thread, as Ctrl-C does."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield partial(signal.pthread_kill, threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, previous_handler)


async def get_input_async(example):
    await asyncio.sleep(0)
    return example.inputs["input"]


def count_passed_echoes(example_count=1):
    return evaluate(make_echo_examples(example_count), get_input_async, [exact()], quiet=True).passed


def test_all_kinds_of_async_function_share_one_loop_across_runs():
    loops = []

    async def record_loop(example):
        loops.append(asyncio.get_running_loop())
        return True

    class RecordsLoop(CustomEvaluator):
        async def score(self, example):
            return await record_loop(example)

    evaluators = [record_loop, RecordsLoop(), lambda example: record_loop(example)]
    for _ in range(2):
        evaluate(make_echo_examples(1), record_loop, evaluators, quiet=True)
    assert loops == [loops[0]] * 8


def test_aevaluate_runs_async_functions_on_callers_loop():
    async def evaluate_on_loop():
        loop = asyncio.get_running_loop()

        async def is_on_callers_loop(example):
            return asyncio.get_running_loop() is loop

        evaluators = [exact("true"), is_on_callers_loop]
        return await aevaluate(make_echo_examples(2), is_on_callers_loop, evaluators, quiet=True)

    assert asyncio.run(evaluate_on_loop()).passed == 2


def aevaluate_concurrently(targets):
    async def gather_runs():
        return await asyncio.gather(*map(partial(aevaluate, make_echo_examples(1), quiet=True), targets))

    return asyncio.run(gather_runs())


def evaluate_as_one_run(targets):
    """Run the model and the function as two targets of one suite."""
    model, function = targets
    Path("blocker.py").write_text("async def call(example, context): return await context(example)")
    model_config = {"model": model.model, "base_url": model.base_url}
    write_suite(
        examples=make_echo_examples(1), targets={"a": model_config, "b": {"function": "blocker:call"}}
    )
    return run("suite.yaml", context=function, quiet=True).experiments


@pytest.mark.slow
@pytest.mark.parametrize("evaluate_targets", [evaluate_as_one_run, aevaluate_concurrently])
def test_blocking_coroutine_does_not_inflate_model_target_latency(evaluate_targets):
    blocking_event = threading.Event()
    block_seconds = 0.5

    async def respond_while_blocked(request):
        await asyncio.to_thread(blocking_event.wait, 20)
        return "a"

    async def block_loop(example):
        while not endpoint.requests:
            await asyncio.sleep(0.001)
        blocking_event.set()
        time.sleep(block_seconds)
        return "a"

    with FakeEndpoint(respond_while_blocked) as endpoint:
        model_experiment, _ = evaluate_targets([Model(**make_model_config(endpoint)), block_loop])
    assert blocking_event.is_set()
    assert model_experiment.results[0].output.latency_ms < block_seconds * 1000


@pytest.mark.slow
def test_http_client_shared_by_target_and_evaluator_survives_second_run():
    client = httpx.AsyncClient(trust_env=False)

    async def fetch_echo(example):
        response = await client.post(endpoint.url, json={"messages": [{"content": example.inputs["input"]}]})
        return response.json()["choices"][0]["message"]["content"]

    async def matches_echo(example, output):
        return output.text == await fetch_echo(example)

    async def close_client(example):
        await client.aclose()

    with FakeEndpoint() as endpoint:
        experiments = [evaluate(make_echo_examples(3), fetch_echo, [matches_echo]) for _ in range(2)]
        evaluate(make_echo_examples(1), close_client)
    assert [experiment.passed for experiment in experiments] == [3, 3]


@pytest.mark.slow
def test_lock_shared_by_target_and_evaluator_survives_second_run():
    lock = asyncio.Lock()

    async def hold_lock(example):
        async with lock:  # A lock binds to a loop only when it is contended.
            await asyncio.sleep(0.01)
        return True

    assert [evaluate(make_echo_examples(3), hold_lock, [hold_lock]).passed for _ in range(2)] == [3, 3]


@pytest.mark.slow
@with_both_entry_points
def test_nested_model_calls_are_limited_and_charged(entry_point):
    async def call_model(example):
        pending_call = asyncio.create_task(model.acomplete("a"))
        await asyncio.sleep(0)
        model.complete("a")  # This blocks the user loop while `pending_call` holds the only permit.
        await pending_call
        return True

    response = FakeResponse(body=make_chat_completion("a"), delay_seconds=0.005)
    with FakeEndpoint(lambda request: response) as endpoint:
        model = Model(**make_model_config(endpoint, price=PRICE, concurrency=1))
        experiment = entry_point(make_echo_examples(3), call_model, [call_model], quiet=True)
    assert endpoint.peak_in_flight == 1
    assert experiment.cost_usd == pytest.approx(6 * CALL_COST_USD)
    assert [result.scores["call_model"].cost_usd for result in experiment.results] == [2 * CALL_COST_USD] * 3


def test_nested_model_call_after_run_has_ended_raises():
    tasks, run_ended_event = [], asyncio.Event()

    async def call_after_run():
        await run_ended_event.wait()
        Model("openai:m", base_url=endpoint.url).complete("a")

    async def start_task(example):
        tasks.append(asyncio.create_task(call_after_run()))
        return "a"

    async def evaluate_then_call():
        await aevaluate(make_echo_examples(1), start_task, quiet=True)
        run_ended_event.set()
        await tasks[0]

    with FakeEndpoint() as endpoint, pytest.raises(CallAbortedError):
        asyncio.run(evaluate_then_call())


@with_both_entry_points
def test_context_variables_reach_sync_and_async_functions(entry_point):
    async def get_request_id(example):
        return await asyncio.to_thread(REQUEST_ID.get)

    async def has_request_id():
        return REQUEST_ID.get() == "r1"

    evaluators = [exact("r1"), has_request_id, lambda: REQUEST_ID.get() == "r1"]
    with REQUEST_ID.set("r1"):
        assert entry_point(make_echo_examples(1), get_request_id, evaluators, quiet=True).passed == 1


async def wait_for_cancellation(cleanups, on_start=lambda: None):
    on_start()
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        await asyncio.sleep(0.01)
        cleanups.append("done")
        raise


def test_timeout_cancels_coroutine_and_waits_for_its_cleanup():
    cleanups = []
    with pytest.raises(FunctionTimeoutError):
        asyncio.run(FunctionCall(partial(wait_for_cancellation, cleanups), timeout_seconds=0.1).run())
    assert cleanups == ["done"]


def test_timeout_abandons_coroutine_that_ignores_cancellation(monkeypatch):
    monkeypatch.setattr(user_code, "CANCELLATION_TIMEOUT_SECONDS", 0.01)

    async def ignore_cancellation():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await asyncio.sleep(3600)

    with pytest.raises(FunctionTimeoutError):
        asyncio.run(FunctionCall(ignore_cancellation, timeout_seconds=0.05).run())


@pytest.mark.slow
def test_wait_for_blocked_loop_counts_toward_neither_latency_nor_timeout():
    async def block_loop():
        time.sleep(0.3)

    async def run_behind_blocker(call):
        await asyncio.gather(FunctionCall(block_loop, timeout_seconds=None).run(), call.run())

    call = FunctionCall(partial(asyncio.sleep, 0.2), timeout_seconds=0.45)
    asyncio.run(run_behind_blocker(call))
    assert call.elapsed_seconds < 0.45


def test_aevaluate_cancellation_cancels_coroutine(monkeypatch):
    monkeypatch.setattr(run_context, "INTERRUPT_GRACE_SECONDS", 0)
    cleanups = []

    async def evaluate_until_cancelled():
        target = partial(wait_for_cancellation, cleanups, asyncio.current_task().cancel)
        await aevaluate(make_echo_examples(1), lambda example: target(), quiet=True)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(evaluate_until_cancelled())
    assert cleanups == ["done"]


def test_ctrl_c_cancels_coroutine(monkeypatch, press_ctrl_c):
    monkeypatch.setattr(run_context, "INTERRUPT_GRACE_SECONDS", 0)
    cleanups = []
    with pytest.raises(KeyboardInterrupt):
        evaluate(make_echo_examples(1), lambda example: wait_for_cancellation(cleanups, press_ctrl_c))
    assert cleanups == ["done"]


@with_both_entry_points
def test_ctrl_c_while_target_loads_allocates_no_version(entry_point, monkeypatch, press_ctrl_c):
    run_threads, loaded_event = [], threading.Event()

    async def load_slowly(target, session):
        run_threads.append(threading.current_thread())
        press_ctrl_c()
        await run_in_daemon_thread(loaded_event.wait, 20)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FunctionTarget, "prepare", load_slowly)
        entry_point(make_echo_examples(1), get_input_async, quiet=True)
    loaded_event.set()
    run_threads[0].join()
    assert evaluate(make_echo_examples(1), get_input_async, quiet=True).version == 1


@pytest.mark.slow
def test_process_exits_while_functions_hang():
    result = run_python_script(
        "import asyncio, time, evalpond\n"
        "async def hang_in_thread(example): await asyncio.to_thread(time.sleep, 3600)\n"
        "async def hang_on_loop(example): time.sleep(3600)\n"
        "for function in (lambda example: time.sleep(3600), hang_in_thread, hang_on_loop):\n"
        "    target = {'function': function, 'timeout': 0.05}\n"
        "    print(evalpond.evaluate([{'input': 'a'}], target, quiet=True).results[0].error)\n"
    )
    assert result.stdout.splitlines() == ["no output within 0.05 s"] * 3
    assert result.exit_code == 0


def evaluate_in_sync_function(example):
    return count_passed_echoes()


async def evaluate_in_coroutine(example):
    return count_passed_echoes()


async def aevaluate_in_coroutine(example):
    return (await aevaluate(make_echo_examples(1), get_input_async, [exact()], quiet=True)).passed


async def evaluate_two_levels_deep(example):
    targets = (evaluate_in_sync_function, evaluate_in_coroutine)
    return min(evaluate(make_echo_examples(1), target, [exact("1")]).passed for target in targets)


@pytest.mark.slow
@with_both_entry_points
@pytest.mark.parametrize(
    "target",
    [evaluate_in_sync_function, evaluate_in_coroutine, aevaluate_in_coroutine, evaluate_two_levels_deep],
)
def test_run_nested_in_target_completes(entry_point, target):
    experiment = entry_point(make_echo_examples(1), {"function": target, "timeout": 60}, [exact("1")])
    assert experiment.passed == 1


@pytest.mark.parametrize("is_in_child_task", [False, True])
class TestExitingCoroutine:
    @staticmethod
    def make_raising_target(exception, is_in_child_task):
        async def raise_exception(example):
            raise exception

        async def raise_in_child_task(example):
            await asyncio.create_task(raise_exception(example))

        return raise_in_child_task if is_in_child_task else raise_exception

    def test_system_exit_fails_only_its_example(self, is_in_child_task):
        experiment = evaluate(
            make_echo_examples(1), self.make_raising_target(SystemExit(1), is_in_child_task)
        )
        assert experiment.results[0].error == "SystemExit: 1"
        assert count_passed_echoes() == 1

    def test_keyboard_interrupt_ends_only_its_run(self, is_in_child_task):
        with pytest.raises(KeyboardInterrupt):
            evaluate(make_echo_examples(1), self.make_raising_target(KeyboardInterrupt(), is_in_child_task))
        assert count_passed_echoes() == 1


@pytest.mark.slow
def test_forked_child_runs_sync_and_async_functions():
    result = run_python_script(
        "import asyncio, os, signal\n"
        "from evalpond.core.user_code import FunctionCall\n"
        "async def get_pid(): return os.getpid()\n"
        "def check_calls():\n"
        "    for function in (get_pid, os.getpid):\n"
        "        assert asyncio.run(FunctionCall(function, 20).run()) == os.getpid()\n"
        "check_calls()\n"
        "if os.fork() == 0:\n"
        "    signal.alarm(60)\n"
        "    check_calls()\n"
        "else:\n"
        "    print(os.wait()[1])\n"
        "    check_calls()\n"
    )
    assert result.stdout == "0\n", result.stderr
    assert result.exit_code == 0
