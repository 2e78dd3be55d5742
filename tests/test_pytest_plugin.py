"""The pytest plugin, as a user's pytest session loads it."""

import inspect
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from evalpond import pytest_plugin
from support.echo_suite import write_echo_suite
from support.shared_project import enter_shared_project

FIXTURE_TESTS_SOURCE = """
def test_with_limit(evalpond_run):
    assert evalpond_run("ungated", limit=1).experiments[0].total == 1

def test_without_limit(evalpond_run):
    evalpond_run("ungated")
"""
IMPORT_TEST_SOURCE = """
import sys

def test_modules():
    module_names = {name for name in sys.modules if name.startswith(("evalpond", "duckdb"))}
    assert module_names == {"evalpond", "evalpond.pytest_plugin"}
"""


def run_pytest(*arguments):
    """Run pytest in a subprocess, and return each test's failure text by name. It is empty for a pass."""
    # Other installed plugins take seconds to import, so only evalpond's entry point is loaded.
    subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "evalpond", "--junitxml=out.xml", *arguments],
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        timeout=180,
    )
    cases = ElementTree.parse("out.xml").iter("testcase")
    return {case.get("name"): "".join(case.itertext()) for case in cases}


@pytest.fixture(scope="module")
def failure_texts(tmp_path_factory):
    """The results of one session that runs suites by glob, by path and through the `evalpond_run` fixture."""
    with enter_shared_project(tmp_path_factory):
        Path("pytest.ini").write_text("[pytest]\nevalpond_suites = evals/*.yaml\n")
        Path("test_fixture.py").write_text(FIXTURE_TESTS_SOURCE)
        incorrect_outputs = {"e1": "oops"}
        write_echo_suite(4, file="evals/correct.yaml")
        write_echo_suite(4, incorrect_outputs, "evals/ungated.yaml")
        write_echo_suite(4, incorrect_outputs, "evals/tolerant.yaml", gate={"min_pass_rate": 0.7})
        write_echo_suite(4, incorrect_outputs, "evals/strict.yaml", gate={"min_pass_rate": 0.9})
        write_echo_suite(4, {"e2": None}, "evals/broken.yaml")
        write_echo_suite(4, file="evals/inconclusive.yaml", gate={"no_regression": True})
        write_echo_suite(4, file="evals/misspelled.yaml", gaet={})
        write_echo_suite(4, file="other/unlisted.yaml")
        suite_paths = []
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            suite_path = write_echo_suite(4, file=f"other/{encoding}.yaml")
            suite_path.write_text(suite_path.read_text("utf-8"), encoding)
            suite_paths.append(suite_path)
        return run_pytest("evals", "test_fixture.py", *suite_paths)


@pytest.mark.slow
@pytest.mark.xdist_group("pytest_session")
class TestSession:
    def test_plugin_passes_only_selected_passing_suites(self, failure_texts):
        passed_names = {name for name, text in failure_texts.items() if not text}
        assert passed_names == {"correct", "tolerant", "utf-8", "utf-8-sig", "utf-16", "test_with_limit"}

    @pytest.mark.parametrize("name", ["ungated", "strict", "test_without_limit"])
    def test_failure_message_shows_failed_example(self, failure_texts, name):
        assert "e1: exact: " in failure_texts[name]
        assert "output: oops" in failure_texts[name]

    def test_failure_message_of_failed_gate_names_gate_key(self, failure_texts):
        assert "min_pass_rate" in failure_texts["strict"]

    def test_failure_message_of_broken_run_names_error_kind(self, failure_texts):
        assert "e2: missing_output" in failure_texts["broken"]

    def test_failure_message_of_inconclusive_gate_starts_with_verdict(self, failure_texts):
        assert failure_texts["inconclusive"].startswith("Gate inconclusive")

    def test_failure_message_of_invalid_suite_has_hint_without_traceback(self, failure_texts):
        assert "Did you mean 'gate'?" in failure_texts["misspelled"]
        assert "Traceback" not in failure_texts["misspelled"]


@pytest.mark.slow
def test_session_without_selected_suites_imports_only_plugin():
    write_echo_suite()
    Path("test_imports.py").write_text(IMPORT_TEST_SOURCE)

    assert run_pytest() == {"test_modules": ""}


def test_fixture_signature_is_readable_with_evaluated_annotations():
    """pytest 8 calls `inspect.signature` like this on every fixture at start-up."""
    assert not inspect.signature(pytest_plugin.evalpond_run.__wrapped__).parameters
