"""Commands, flags, YAML keys and provider names."""

import re
from pathlib import Path

import pytest

from contracts.snapshot import assert_matches_snapshot, collect_schema_keys
from evalpond.core.summary import ExitCode
from support.cli import invoke_cli, write_suite

URL_VARIABLE_BY_PROVIDER = {
    "openai": "OPENAI_BASE_URL",
    "openai-responses": "OPENAI_BASE_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
    "gemini-generate": "GOOGLE_GEMINI_BASE_URL",
    "groq": "GROQ_BASE_URL",
    "azure": "AZURE_OPENAI_ENDPOINT",
    "openrouter": "OPENROUTER_BASE_URL",
    "deepseek": "DEEPSEEK_BASE_URL",
    "ollama": "OLLAMA_HOST",
    "vllm": "VLLM_BASE_URL",
}
KEY_VARIABLE_PREFIXES = ("OPENAI", "ANTHROPIC", "GOOGLE", "GROQ", "AZURE_OPENAI", "OPENROUTER", "DEEPSEEK")


def parse_flags(help_text):
    """Return each flag, `FLAG=` if it takes a value, and `FLAG=CHOICE` for each of its choices."""
    flags = set()
    for declaration in re.findall(r"^  (-\S+(?: \S+)*)", help_text.partition("\nOptions:")[2], re.MULTILINE):
        names = re.findall(r"(?:^| )(--?[\w-]+)", declaration)
        suffix = "" if declaration.endswith(names[-1]) else "="
        flags.update(name + suffix for name in names)
        if choices := re.search(r" \[(\S+\|\S+)\]", declaration):
            flags.update(f"{names[-1]}={choice}" for choice in choices[1].split("|"))
    return sorted(flags)


def get_request_urls(providers, origin):
    targets = {name: {"model": f"{name}:m", "price": {"input": 1, "output": 1}} for name in providers}
    write_suite(examples=[{"question": "a", "reference": "a"}], evaluators=["exact"], targets=targets)
    forecasts = invoke_cli("run", "suite.yaml", "--dry-run", "--json").json["forecasts"]
    return {forecast["name"]: forecast["url"].replace(origin, "ORIGIN") for forecast in forecasts}


@pytest.fixture
def origin(contract_endpoint):
    return contract_endpoint.url.removesuffix("/v1")


@pytest.fixture
def project_file(origin):
    text = (Path(__file__).parent / "all_project_keys.yaml").read_text("utf-8")
    path = Path("evalpond.yaml")
    path.write_text(text.replace("ORIGIN", origin), "utf-8")
    return path


def test_cli_commands_and_flags_match_snapshot():
    help_text = invoke_cli("--help").stdout
    commands = re.findall(r"^  (\S+)", help_text.partition("\nCommands:")[2], re.MULTILINE)
    flags = {command: parse_flags(invoke_cli(command, "--help").stdout) for command in commands}
    assert_matches_snapshot("cli_flags", {"evalpond": parse_flags(help_text), **flags})


def test_suite_schema_keys_match_snapshot():
    schema = invoke_cli("schema").json
    assert_matches_snapshot("suite_keys", collect_schema_keys(schema, schema))


def test_project_file_with_every_key_is_accepted(project_file):
    result = invoke_cli("list", "--suites")
    assert result.exit_code == ExitCode.OK, result.stderr


@pytest.mark.parametrize("key", ["default_model", "base_path", "rpm", "when", "env"])
def test_project_file_with_unknown_key_is_rejected(project_file, key):
    """Without this, the previous test would still pass after the removal of a key."""
    project_file.write_text(re.sub(rf"\b{key}:", "unknown:", project_file.read_text("utf-8")), "utf-8")
    assert invoke_cli("list", "--suites").exit_code == ExitCode.BAD_INPUT


def test_provider_format_urls_match_snapshot(project_file, origin):
    providers = ["chat", "responses", "messages", "interactions", "generate"]
    assert_matches_snapshot("format_urls", get_request_urls(providers, origin))


def test_builtin_provider_urls_match_snapshot(origin, monkeypatch):
    for variable in URL_VARIABLE_BY_PROVIDER.values():
        monkeypatch.setenv(variable, origin)
    for prefix in KEY_VARIABLE_PREFIXES:
        monkeypatch.setenv(f"{prefix}_API_KEY", "contract-test-key")
    assert_matches_snapshot("provider_urls", get_request_urls(URL_VARIABLE_BY_PROVIDER, origin))
