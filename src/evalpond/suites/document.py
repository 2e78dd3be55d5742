"""The source of a configuration, which gives errors their file and line."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from evalpond.core.errors import BadInput
from evalpond.core.files import read_text
from evalpond.core.settings import ConfigError, KeyPath
from evalpond.core.yaml_loader import find_line_number, parse_yaml
from evalpond.datasets.readers.base import MAX_YAML_BYTES


@dataclass(frozen=True)
class ConfigSource:
    """A YAML `file` with its parsed `content`, or Python code that runs in `directory` (`file` is None)."""

    directory: Path
    file: Path | None = None
    content: Any = None

    @classmethod
    def from_file(cls, file: Path) -> Self:
        return cls(file.absolute().parent, file, parse_yaml(read_text(file, max_bytes=MAX_YAML_BYTES), file))

    @contextmanager
    def locate_errors(self, *key_path: str | int) -> Iterator[None]:
        """Add the file and line to a `BadInput` that is raised for the value at `key_path`.

        The key path of a `ConfigError` is relative to `key_path`. An error that has a file is unchanged.
        """
        try:
            yield
        except BadInput as error:
            if error.file:
                raise
            if not self.file:
                raise BadInput(error.message) from None
            cause = error if isinstance(error, ConfigError) else ConfigError(error.message)
            full_path = (*key_path, *cause.key_path)
            located_error = ConfigError(
                cause.message, full_path, suggestion=cause.suggestion, reason=cause.reason
            )
            located_error.file, located_error.line = self.file, find_line_number(self.content, full_path)
            raise located_error from None


@dataclass(frozen=True)
class TargetDefinition:
    """A target's unvalidated configuration, and its location in `config_source`."""

    raw_config: Any
    config_source: ConfigSource
    key_path: KeyPath = ()
