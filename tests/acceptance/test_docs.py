"""The examples and links in the README and docs/.

A code block directly under `<!-- not run: WHY -->` is skipped.
"""

import re
import shlex
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import click
import jsonschema
import pytest
import yaml
from markdown_it import MarkdownIt

import evalpond
from evalpond.cli import cli
from evalpond.models.prompt import Prompt
from evalpond.suites.json_schema import build_suite_schema
from evalpond.suites.project import Project, ProjectSettings
from evalpond.suites.starter_project import write_starter_project
from evalpond.suites.suite import read_suite_file
from evalpond.warehouse.views import query_views
from support.cli import make_model_config, query_rows, write_suite
from support.endpoint import FakeEndpoint
from support.requirements import REPOSITORY_ROOT
from support.shared_project import enter_shared_project

README_PATH = REPOSITORY_ROOT / "README.md"
DOC_PATHS = sorted((REPOSITORY_ROOT / "docs").glob("*.md"))
TOKENS_BY_PAGE = {
    page: MarkdownIt().enable("table").parse(page.read_text("utf-8")) for page in [README_PATH, *DOC_PATHS]
}
EXAMPLE_SERVER_URL = "http://127.0.0.1:8080/v1"
EXAMPLE_DATA_FILES = {
    "cases.csv": "question,expected\nWhat is the capital of Japan?,Tokyo\n",
    "cases.txt": '{"question": "2 + 2?", "expected": 4}\n',
    "support.csv": "Customer message,Resolution\nWhere is it?,On its way\n",
}


def find_code_blocks(*languages, pages=TOKENS_BY_PAGE):
    """Return the text of each fenced block in one of `languages`, by its location."""
    return {
        f"{page.name}:{token.map[0] + 1}": token.content
        for page in pages
        for previous_token, token in pairwise(TOKENS_BY_PAGE[page])
        if token.type == "fence"
        and token.info in languages
        and not previous_token.content.startswith("<!-- not run: ")
    }


def parametrize_by_id(argument_name, values_by_id):
    assert values_by_id, f"the docs have no example for {argument_name}"
    return pytest.mark.parametrize(argument_name, values_by_id.values(), ids=list(values_by_id))


def list_relative_links(page):
    inline_tokens = [child for token in TOKENS_BY_PAGE[page] for child in token.children or ()]
    urls = [token.attrs.get("href") or token.attrs.get("src") for token in inline_tokens]
    return [unquote(url) for url in urls if url and not re.match(r"\w+:", url)]


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_command_lines():
    """Return the arguments of each `evalpond` command in shell blocks and workflows, by its location."""
    scripts = find_code_blocks("sh", "console", "")
    for location, document in YAML_DOCUMENTS.items():
        for job in document["jobs"].values() if "jobs" in document else ():
            scripts[location] = "\n".join(step.get("run", "") for step in job["steps"])
    return {
        f"{location}+{index}": shlex.split(re.split(r" (?:[<>|]|&&?)(?: |$)", line)[0], comments=True)
        for location, script in scripts.items()
        for index, line in enumerate(re.findall(r"(?m)^(?:\$ )?evalpond (.+)", script.replace("\\\n", "")))
    }


def is_for_another_tool(document):
    """Return whether `document` is a GitHub workflow, a Prefect automation or Prefect deployments."""
    return isinstance(document, list) or document.keys() & {"jobs", "trigger"}


def is_project_file(text):
    project_only_keys = ProjectSettings.model_fields.keys() - {"targets"}
    return text.startswith("# evalpond.yaml") or yaml.safe_load(text).keys() & project_only_keys


YAML_BLOCKS = find_code_blocks("yaml")
YAML_DOCUMENTS = {location: yaml.safe_load(text) for location, text in YAML_BLOCKS.items()}
CONFIG_BLOCKS = {
    location: text
    for location, text in YAML_BLOCKS.items()
    if not is_for_another_tool(YAML_DOCUMENTS[location])
}
PROJECT_BLOCKS = {location: text for location, text in CONFIG_BLOCKS.items() if is_project_file(text)}
SUITE_BLOCKS = {location: text for location, text in CONFIG_BLOCKS.items() if location not in PROJECT_BLOCKS}
PYTHON_BLOCKS_BY_PAGE = {
    page.name: blocks for page in TOKENS_BY_PAGE if (blocks := find_code_blocks("python", pages=[page]))
}
COMMANDS = find_command_lines()
QUERIES = {
    **find_code_blocks("sql"),
    **{
        location: arguments[1]
        for location, arguments in COMMANDS.items()
        if arguments[0] == "sql" and arguments[1] != "-"
    },
    **{
        location: document["dataset"]["sql"]
        for location, document in YAML_DOCUMENTS.items()
        if "dataset" in document and "sql" in document["dataset"]
    },
}


@pytest.fixture(scope="module")
def suite_validator():
    return jsonschema.Draft202012Validator(build_suite_schema())


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    """Three runs of two models. The cheaper one fails one topic, and in the second run so does the other."""
    examples = [
        {"input": f"q{index}", "reference": f"q{index}", "tags": [f"topic {index % 2}"]}
        for index in range(16)
    ]
    failing_models = {"small"}

    def handle_request(request):
        should_fail = request.body["model"] in failing_models and int(request.prompt[1:]) % 2
        return "no" if should_fail else request.prompt

    with enter_shared_project(tmp_path_factory), FakeEndpoint(handle_request) as endpoint:
        targets = {
            name: make_model_config(
                endpoint, model=f"openai:{model}", price={"input": price, "output": price}
            )
            for name, model, price in (("current", "large", 5), ("cheaper", "small", 1))
        }
        suite = write_suite(name="support-bot", examples=examples, evaluators=["exact"], targets=targets)
        evalpond.run(suite, quiet=True)
        failing_models.add("large")
        evalpond.run(suite, targets=["current"], quiet=True)
        failing_models.remove("large")
        evalpond.run(suite, baseline="last", quiet=True)
        return Project.find().open_warehouse()


@parametrize_by_id("text", PROJECT_BLOCKS)
def test_project_file_example_is_valid(text, suite_validator):
    Path("evalpond.yaml").write_text(text, "utf-8")
    suite_validator.validate({"targets": Project.find().settings.targets})


@parametrize_by_id("text", SUITE_BLOCKS)
def test_suite_example_is_valid(text, suite_validator):
    Path("suite.yaml").write_text(text, "utf-8")
    _, suite = read_suite_file(Path("suite.yaml"))
    suite_validator.validate(yaml.safe_load(text))
    if suite.prompt:
        Prompt.parse(suite.prompt, Path())


@pytest.mark.xdist_group("documented_sql")
@parametrize_by_id("query", QUERIES)
def test_sql_example_returns_rows(query, warehouse):
    _, rows = query_views(warehouse.directory, query)
    assert rows


@pytest.mark.slow
@parametrize_by_id("sources", PYTHON_BLOCKS_BY_PAGE)
def test_python_examples_of_page_run_in_order_without_errors(sources, monkeypatch):
    write_starter_project(Path())
    for name, text in EXAMPLE_DATA_FILES.items():
        Path(name).write_text(text)
    namespace = {"__name__": "example"}
    with FakeEndpoint(lambda request: "Tokyo") as endpoint:
        for variable in ("OPENAI_BASE_URL", "EVALPOND_PUSH_URL"):
            monkeypatch.setenv(variable, endpoint.url)
        for variable in ("OPENAI_API_KEY", "EVALPOND_PUSH_KEY"):
            monkeypatch.setenv(variable, "not-a-real-key")
        for location, source in sources.items():
            try:
                exec(compile(source.replace(EXAMPLE_SERVER_URL, endpoint.url), location, "exec"), namespace)
            except SystemExit as system_exit:
                assert not system_exit.code, location
    # A failed call is stored as an error, and raises no exception.
    assert query_rows("FROM experiments WHERE errors > 0") == []


@parametrize_by_id("arguments", COMMANDS)
def test_command_line_example_parses(arguments, monkeypatch):
    # The examples name files that do not exist here.
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: Path(value))
    name, *command_arguments = arguments
    # A command caches the help option of its first context, which must inherit the group's `-h`.
    group_context = cli.make_context("evalpond", [name])
    cli.commands[name].make_context(name, command_arguments, parent=group_context)


@parametrize_by_id("page", {page.name: page for page in TOKENS_BY_PAGE})
def test_relative_links_resolve(page):
    for link in list_relative_links(page):
        relative_path, _, anchor = link.partition("#")
        linked_path = page.parent / relative_path if relative_path else page
        assert linked_path.exists(), link
        assert not anchor or anchor in list_anchors(linked_path), link


def test_readme_table_lists_every_page():
    linked_paths = re.findall(r"^\| \[.+?\]\((docs/.+?)\)", README_PATH.read_text("utf-8"), re.MULTILINE)
    assert sorted(REPOSITORY_ROOT / path for path in linked_paths) == DOC_PATHS
