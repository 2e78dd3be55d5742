"""The catalog of a project's suite files, saved suites and built-in suites, and previews of them."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from evalpond.core.errors import BadInput, format_suggestion
from evalpond.core.types import Example, Message
from evalpond.datasets.dataset import Dataset
from evalpond.datasets.sources import find_matching_files
from evalpond.models.prompt import Prompt, build_messages_from_inputs
from evalpond.suites.document import ConfigSource
from evalpond.suites.project import Project, resolve_model_name
from evalpond.suites.saved_models import MAX_CASE_COUNT, SavedCase
from evalpond.suites.saved_store import SavedSuite, SavedSuiteStore, SuiteNotFoundError
from evalpond.suites.suite import (
    Suite,
    ensure_list,
    load_suite,
    load_suite_dataset,
    parse_suite_prompt,
    parse_target_definitions,
    read_suite_file,
)

BUILTIN_SUITES_DIRECTORY = Path(__file__).parent / "builtin"

# The path, modification time and size of each file that a glob pattern matches.
type _FileSignatures = dict[Path, list[tuple[Path, int, int]]]

_preview_cache: dict[Path, tuple[_FileSignatures, SuitePreview]] = {}


@dataclass(frozen=True)
class CatalogEntry:
    """A suite that can be run by name. Unless it is a saved suite, `id` equals `name`.

    The name of a built-in suite is its file's stem.
    """

    id: str
    name: str
    source: Literal["built-in", "file", "saved"]
    file: Path
    saved_suite: SavedSuite | None = None

    @property
    def unique_name(self) -> str:
        """The value of `suite` in its experiments."""
        return self.saved_suite.unique_name if self.saved_suite else self.name


class SuiteCatalog:
    """Finds and loads the suites that a project can run by name."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.saved_store = SavedSuiteStore(project)

    def list_entries(self) -> list[CatalogEntry]:
        """List the built-in suites, then the project's, which override built-in ones of the same name."""
        names_by_file = self._project.find_suite_files()
        project_entries = [CatalogEntry(name, name, "file", file) for file, name in names_by_file.items()]
        project_entries += map(self._create_saved_entry, self.saved_store.list_suites())
        used_names = {name for entry in project_entries for name in (entry.id, entry.name)}
        builtin_entries = [
            CatalogEntry(file.stem, file.stem, "built-in", file)
            for file in sorted(BUILTIN_SUITES_DIRECTORY.glob("*.yaml"))
            if file.stem not in used_names
        ]
        return [*builtin_entries, *project_entries]

    def find_entry(self, id_or_name: str) -> CatalogEntry:
        """Find a suite by its id, or else by its name. `id_or_name` is never treated as a path.

        Raises:
            SuiteNotFoundError: No suite matches.
            BadInput: Several suites match.
        """
        entries = self.list_entries()
        matches = [entry for entry in entries if entry.id == id_or_name]
        matches = matches or [entry for entry in entries if id_or_name in (entry.name, entry.unique_name)]
        if not matches:
            names = [entry.name for entry in entries]
            hint = format_suggestion(id_or_name[:200], names) if names else "Create one with `evalpond init`."
            raise SuiteNotFoundError(f"there is no suite file or suite named {id_or_name!r:.300}. {hint}")
        if len(matches) == 1:
            return matches[0]
        if matches[1].saved_suite:
            suite_ids = ", ".join(entry.id for entry in matches)
            raise BadInput(f"several suites are named {id_or_name!r}. Give the id of one: {suite_ids}.")
        raise BadInput(f"{matches[0].file} and {matches[1].file} are both named {id_or_name!r}. Rename one.")

    def load_entry(self, entry: CatalogEntry) -> Suite:
        if not (saved_suite := entry.saved_suite):
            return load_suite(entry.file)
        examples = [self._convert_case(case) for case in saved_suite.cases]
        return Suite(
            name=saved_suite.unique_name,
            saved_suite_id=saved_suite.id,
            config_source=ConfigSource(self._project.directory),
            dataset=Dataset.from_records(examples, saved_suite.unique_name),
            evaluators=[],
            targets={},
        )

    def load_saved_suite(self, suite_id: str) -> Suite:
        return self.load_entry(self._create_saved_entry(self.saved_store.get(suite_id)))

    def load_by_path_or_name(self, path_or_name: str | Path) -> Suite:
        """Load a suite for a caller that is trusted with paths: the command line or the Python API."""
        if (path := Path(path_or_name)).is_file():
            return load_suite(path)
        return self.load_entry(self.find_entry(str(path_or_name)))

    def find_user_suite_file(self, path_or_name: str | Path) -> Path | None:
        """Return the suite's YAML file, or None if the suite is built in or saved."""
        if (path := Path(path_or_name)).is_file():
            return path
        entry = self.find_entry(str(path_or_name))
        return entry.file if entry.source == "file" else None

    def _create_saved_entry(self, suite: SavedSuite) -> CatalogEntry:
        return CatalogEntry(suite.id, suite.name, "saved", self.saved_store.get_file_path(suite.id), suite)

    def _convert_case(self, case: SavedCase) -> Example:
        return replace(case.to_example(), model=case.model and resolve_model_name(self._project, case.model))


@dataclass(frozen=True)
class SuitePreview:
    """A suite's contents for display, read without importing any of its code.

    `examples` holds the first `MAX_CASE_COUNT` of `example_count`. `evaluators` holds the unvalidated
    configuration of the suite's evaluators.
    """

    description: str | None = None
    example_count: int = 0
    examples: list[Example] = field(default_factory=list)
    evaluators: list[Any] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    prompt: Prompt | None = None
    error_message: str | None = None

    def render_messages(self, example: Example) -> list[Message]:
        """Return the messages that a model would receive, or [] if the inputs only suit a function."""
        try:
            if self.prompt:
                return self.prompt.render(example.inputs)
            return build_messages_from_inputs(example.inputs)
        except BadInput:
            return []


def get_suite_preview(entry: CatalogEntry) -> SuitePreview:
    """Return the preview of `entry`. That of an invalid suite has only `error_message`.

    A preview is cached until the suite file, its dataset or one of its prompt files changes.
    """
    if saved_suite := entry.saved_suite:
        examples = [case.to_example() for case in saved_suite.cases]
        return SuitePreview(saved_suite.description, len(examples), examples)
    if cache_entry := _preview_cache.get(entry.file):
        signatures, preview = cache_entry
        if signatures == _read_file_signatures(*signatures):
            return preview
    try:
        signatures, preview = _read_preview(entry)
    except BadInput as error:
        return SuitePreview(error_message=str(error))
    if signatures:
        _preview_cache[entry.file] = signatures, preview
    return preview


def _read_preview(entry: CatalogEntry) -> tuple[_FileSignatures, SuitePreview]:
    """Return the signatures of the suite's files, which are empty if it is not cacheable, and its preview."""
    suite_signatures = _read_file_signatures(entry.file)
    config_source, config = read_suite_file(entry.file)
    dataset = load_suite_dataset(config, entry.name, config_source)
    preview = SuitePreview(
        description=config.description,
        example_count=len(dataset),
        examples=dataset[:MAX_CASE_COUNT],
        evaluators=ensure_list(config.evaluators),
        prompt=parse_suite_prompt(config, config_source),
        targets=list(parse_target_definitions(config.targets, config_source)),
    )
    if dataset.is_warehouse_query:
        # No file signature shows when a query over stored results would return other rows.
        return {}, preview
    prompt_files = [
        config_source.directory / message["file"]
        for message in ensure_list(config.prompt)
        if isinstance(message, dict) and message.get("file")
    ]
    return _read_file_signatures(dataset.file or entry.file, *prompt_files) | suite_signatures, preview


def _read_file_signatures(*patterns: Path) -> _FileSignatures:
    signatures_by_pattern: _FileSignatures = {pattern: [] for pattern in patterns}
    for pattern, signatures in signatures_by_pattern.items():
        for file in find_matching_files(pattern):
            with suppress(OSError):
                stat_result = file.stat()
                signatures.append((file, stat_result.st_mtime_ns, stat_result.st_size))
    return signatures_by_pattern
