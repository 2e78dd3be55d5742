from pathlib import Path

import pytest

from support.cli import invoke_cli, make_model_config, query_rows, write_suite
from support.endpoint import FakeEndpoint

PLUGIN_SOURCE = """
from evalpond.evaluators.custom import CustomEvaluator

class Shouts(CustomEvaluator):
    marks: int = 1

    def score(self, output):
        return output.text.count("!") >= self.marks
"""


@pytest.fixture(autouse=True)
def plugin_module():
    Path("plugin.py").write_text(PLUGIN_SOURCE)


def run_suite_with_evaluator(definition):
    with FakeEndpoint() as endpoint:
        write_suite(
            examples=[{"input": "a!"}, {"input": "b!!"}],
            evaluators=[definition],
            targets={"echo": make_model_config(endpoint)},
        )
        return invoke_cli("run", "suite.yaml")


def test_custom_evaluator_named_by_import_path_scores_with_its_options():
    run_suite_with_evaluator({"type": "plugin:Shouts", "marks": 2})
    rows = query_rows("SELECT evaluator, list_sort(list(passed)) AS passed FROM scores GROUP BY ALL")
    assert rows == [{"evaluator": "shouts", "passed": [False, True]}]


def test_custom_evaluator_with_misspelled_option_suggests_field():
    result = run_suite_with_evaluator({"type": "plugin:Shouts", "mark": 2})
    assert "Did you mean 'marks'" in result.stderr
    assert query_rows("SELECT * FROM scores") == []
