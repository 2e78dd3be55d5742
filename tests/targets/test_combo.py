"""Fallback and round robin over a combo's members."""

from collections import Counter
from pathlib import Path

import pytest

from evalpond.core.errors import BadInput, CallAbortedError, CallError, ErrorKind
from evalpond.core.summary import ExitCode
from evalpond.core.types import Example
from evalpond.engine.planning.target_resolver import TargetResolver, get_target_identity
from evalpond.suites.project import Project
from evalpond.suites.suite import load_suite
from evalpond.transport.limits import circuit_breaker
from support.cli import invoke_cli, query_rows, write_suite
from support.endpoint import FakeEndpoint, FakeResponse

PRICE = {"input": 1000, "output": 2000}
# At PRICE, for the fake endpoint's default usage.
CALL_COST_USD = 0.02
UNUSED_URL = "http://127.0.0.1:1/v1"
EXAMPLES = [{"inputs": {"question": f"q{index}"}, "reference": f"q{index}"} for index in range(30)]


def resolve_target(name, **definitions):
    suite_path = write_suite(examples=EXAMPLES, evaluators=["exact"], targets=definitions)
    return TargetResolver(load_suite(suite_path), Project.find()).resolve_targets([name])[name]


def make_member_config(url, model_name, **options):
    return {"model": f"openai:{model_name}", "base_url": url, **options}


def make_fallback_combo(url, **member_options):
    members = {name: make_member_config(url, name, **member_options) for name in "ab"}
    return resolve_target("both", both={"combo": ["a", "b"], "strategy": "fallback"}, **members)


def make_failing_handler(**status_by_model):
    def handle_request(request):
        status = status_by_model.get(request.body["model"])
        return FakeResponse(status) if status else request.prompt

    return handle_request


def write_failing_agent(module_name, url):
    """Write a function that makes one priced model call and then raises. Return its target definition."""
    Path(f"{module_name}.py").write_text(
        "from evalpond import Model\n"
        "def run(example):\n"
        f"    Model('openai:m', base_url={url!r}, price={PRICE}).complete('hi')\n"
        "    1 / 0\n"
    )
    return {"function": f"{module_name}:run"}


def resolve_with_round_robin(name):
    """Resolve `rotation`, or one of the targets `nested` and `default` that delegate to it."""
    return resolve_target(
        name,
        rotation={"combo": ["a", "b", "c"], "strategy": "round_robin"},
        nested={"combo": ["rotation"]},
        default={"model": "suite-default"},
        **{member_name: make_member_config(UNUSED_URL, member_name) for member_name in "abc"},
    )


def make_routed_examples(count):
    return [Example(id=f"e{index}", inputs={"q": "hi"}, model="rotation") for index in range(count)]


def get_assigned_members(target, examples):
    return "".join(target.resolve_first_target(example)[1] for example in examples)


@pytest.mark.parametrize(("status", "max_request_count"), [(500, 60), (401, 4)])
def test_fallback_with_failing_member_stops_calling_it(call_targets, monkeypatch, status, max_request_count):
    monkeypatch.setattr(circuit_breaker, "FIRST_SUCCESS_TIMEOUT_SECONDS", 0.3)
    questions = [f"q{index}" for index in range(200)]
    with FakeEndpoint(make_failing_handler(a=status)) as endpoint:
        outputs = call_targets(make_fallback_combo(endpoint.url, concurrency=4), questions)
    assert [output.text for output in outputs] == questions
    assert {output.member for output in outputs} == {"b"}
    attempt_counts = Counter(request.prompt for request in endpoint.requests if request.body["model"] == "a")
    assert max(attempt_counts.values()) <= 2
    assert attempt_counts.total() <= max_request_count


def test_fallback_after_example_error_calls_first_member_again(call_targets):
    def handle_request(request):
        return FakeResponse(400) if request.body["model"] == "a" and request.prompt == "y" else "ok"

    with FakeEndpoint(handle_request) as endpoint:
        outputs = call_targets(make_fallback_combo(endpoint.url, concurrency=1), "xyz")
    assert [output.member for output in outputs] == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("first_status", "second_status", "is_permanent", "is_fatal"),
    [
        (400, 400, True, False),
        (500, 400, False, False),
        (500, 401, False, False),
        (401, 400, False, False),
        (401, 402, False, True),
    ],
)
def test_fallback_error_is_permanent_or_fatal_only_if_all_member_errors_are(
    call_targets, first_status, second_status, is_permanent, is_fatal
):
    with FakeEndpoint(make_failing_handler(a=first_status, b=second_status)) as endpoint:
        first_error, *_, last_error = call_targets(make_fallback_combo(endpoint.url, concurrency=1), "wxyz")
    assert first_error.kind.is_permanent == is_permanent
    assert first_error.kind.is_fatal_for_target == is_fatal
    assert f"a: HTTP {first_status}" in first_error.message
    assert f"b: HTTP {second_status}" in first_error.message
    assert isinstance(last_error, CallAbortedError) == is_fatal


def test_failed_function_error_includes_nested_call_cost(make_target, call_target):
    with FakeEndpoint() as endpoint:
        error = call_target(make_target(write_failing_agent("failing_agent", endpoint.url)))
    assert isinstance(error, CallError)
    assert error.kind is ErrorKind.EXCEPTION
    assert error.cost_usd == pytest.approx(CALL_COST_USD)


def test_fallback_output_includes_failed_member_cost(call_target):
    with FakeEndpoint() as endpoint:
        combo = resolve_target(
            "both",
            both={"combo": ["agent", "hosted"]},
            agent=write_failing_agent("failing_member", endpoint.url),
            hosted=make_member_config(endpoint.url, "m", price=PRICE),
        )
        output = call_target(combo)
    assert output.member == "hosted"
    assert output.cost_usd == pytest.approx(2 * CALL_COST_USD)


@pytest.mark.parametrize("name", ["rotation", "nested", "default"])
@pytest.mark.parametrize("step", [1, -1], ids=["forward", "reversed"])
def test_round_robin_in_any_registration_order_has_fixed_assignment(name, step):
    target, examples = resolve_with_round_robin(name), make_routed_examples(12)
    for example in examples[::step]:
        target.register_example(example)
    # Runs that an earlier release started depend on this assignment when they are resumed.
    assert get_assigned_members(target, examples) == "caabacabbccb"


def test_round_robin_validation_does_not_change_assignment():
    target, examples = resolve_with_round_robin("rotation"), make_routed_examples(12)
    expected_members = get_assigned_members(target, examples)
    for example in examples:
        target.validate_example(example)
    assert get_assigned_members(target, examples) == expected_members


@pytest.mark.slow
def test_round_robin_resume_keeps_even_assignment():
    def fail_some_requests(request):
        return FakeResponse(502) if request.prompt < "q2" else request.prompt

    with FakeEndpoint(fail_some_requests) as endpoint:
        members = {name: make_member_config(endpoint.url, name) for name in "abc"}
        combo = {"combo": list(members), "strategy": "round_robin", "retries": 0}
        write_suite("evalpond.yaml", targets=members)
        suite_path = write_suite(examples=EXAMPLES, evaluators=["exact"], targets={"all": combo})
        assert invoke_cli("run", suite_path).exit_code == ExitCode.BROKEN
        endpoint.handler = lambda request: request.prompt
        assert invoke_cli("resume").exit_code == ExitCode.OK
    assignments = {(request.prompt, request.body["model"]) for request in endpoint.requests}
    rows = query_rows("select output, member from results")
    assert len(endpoint.requests) > len(EXAMPLES)
    assert assignments == {(row["output"], row["member"]) for row in rows}
    assert Counter(member for _, member in assignments) == {"a": 10, "b": 10, "c": 10}


def test_identity_ignores_member_limits():
    identity = get_target_identity(make_fallback_combo(UNUSED_URL))
    assert get_target_identity(make_fallback_combo(UNUSED_URL, timeout=3, price=PRICE)) == identity


def test_identity_depends_on_member_sampling_options():
    identity = get_target_identity(make_fallback_combo(UNUSED_URL))
    assert get_target_identity(make_fallback_combo(UNUSED_URL, temperature=1)) != identity


def test_build_requests_returns_one_request_per_member():
    requests = make_fallback_combo(UNUSED_URL).build_requests(Example(inputs={"q": "hi"}))
    assert [request.model.removeprefix("openai:") for request in requests] == ["a", "b"]


@pytest.mark.parametrize(
    ("members", "expected_message"),
    [
        (["a"], "a > inner > a"),
        (["inner"], "inner > inner"),
        (["iner"], "Did you mean 'inner'"),
        (["x:y"], "provider"),
    ],
)
def test_invalid_member_error_has_its_line(members, expected_message):
    with pytest.raises(BadInput, match=expected_message) as error_info:
        resolve_target("a", a={"combo": ["inner"]}, inner={"combo": members})
    assert error_info.value.line == len(Path("suite.yaml").read_text().splitlines())


def test_suite_default_with_target_name_delegates_to_that_target(call_target):
    with FakeEndpoint(lambda request: request.body["model"]) as endpoint:
        custom_config = make_member_config(endpoint.url, "tuned")
        target = resolve_target("default", default={"model": "suite-default"}, custom=custom_config)
        output = call_target(target, Example(inputs={"q": "hi"}, model="custom"))
    assert output.text == "tuned"
    assert target.describe()["members"]["custom"]["model"] == "openai:tuned"


def test_suite_default_with_self_reference_raises():
    target = resolve_target("default", default={"model": "suite-default"})
    with pytest.raises(BadInput, match=r"itself \(default > default\)"):
        target.validate_example(Example(inputs={"q": "hi"}, model="default"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("combo", "new_request_count", "expected_member_counts"),
    [
        ({"combo": ["a", "b"]}, 0, {"a": 30}),
        ({"combo": ["b", "a"]}, 30, {"b": 30}),
        ({"combo": ["a", "b"], "strategy": "round_robin"}, 15, {"a": 15, "b": 15}),
        ({"combo": ["echo", "a"]}, 0, {"echo": 30}),
    ],
)
def test_reuse_takes_only_outputs_of_first_member(combo, new_request_count, expected_member_counts):
    Path("echo_member.py").write_text("def run(example):\n    return example.inputs['question']")
    with FakeEndpoint() as endpoint:
        targets = {name: make_member_config(endpoint.url, name) for name in "ab"}
        targets |= {"echo": {"function": "echo_member:run"}, "routed": combo}
        suite_path = write_suite(examples=EXAMPLES, evaluators=["exact"], targets=targets)
        assert invoke_cli("run", suite_path, "-t", "a").exit_code == ExitCode.OK
        assert invoke_cli("run", suite_path, "-t", "routed", "--reuse").exit_code == ExitCode.OK
    rows = query_rows("select member, reused from results where member is not null")
    assert len(endpoint.requests) == len(EXAMPLES) + new_request_count
    assert Counter(row["member"] for row in rows) == expected_member_counts
    assert all(bool(row["reused"]) == (row["member"] == "a") for row in rows)
