"""Reading users' text files (decoding, gzip and size limits), and locating the project and its `.env`."""

import codecs
import gzip
import io
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO, cast

import chardet

from evalpond.core.errors import BadInput

PROJECT_FILE_NAME = "evalpond.yaml"
MAX_FILE_BYTES = 4_000_000_000
MAX_COMPRESSION_RATIO = 500

# The compression ratio is not limited below this uncompressed size.
_MIN_RATIO_CHECK_BYTES = 50_000_000
_BLOCK_BYTES = 1 << 20
_MAX_DETECTION_BYTES = 128 << 20
# With all its encodings enabled, chardet detects a rare one in short Western text, and UTF-7 in some ASCII.
_UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WINDOWS_ENCODINGS = (*(f"cp{page}" for page in range(1250, 1258)), "cp874", "cp932", "cp949", "gbk", "big5")


def read_text(path: Path, encoding: str | None = None, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Return the whole text of a user's file, such as a suite or a prompt. See `open_text`."""
    with open_text(path, encoding, max_bytes) as stream:
        return stream.read()


@contextmanager
def open_text(path: Path, encoding: str | None = None, max_bytes: int = MAX_FILE_BYTES) -> Iterator[TextIO]:
    """Open a user's file as a text stream with universal newlines, decompressing a `.gz` file.

    Args:
        path: The file to open.
        encoding: The name of a Python codec, or None to detect the encoding.
        max_bytes: The limit on the uncompressed size.

    Raises:
        BadInput: The file exceeds a limit, or cannot be read or decoded.
    """
    try:
        _check_file_size(path, max_bytes)
        encoding = encoding or _detect_encoding(path)
        with _open_binary(path) as file, _wrap_as_text(file, encoding, path) as stream:
            yield stream
    except gzip.BadGzipFile, zlib.error, EOFError:
        raise BadInput("is not a complete gzip file. Compress or download it again.", path) from None
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}. Check the path.", path) from None
    except UnicodeError:
        raise BadInput(f"is not {encoding} text. Save it as UTF-8.", path) from None


def check_compression_ratio(path: Path, compressed_bytes: int, uncompressed_bytes: int) -> None:
    """Raise `BadInput` if the file is a possible decompression bomb."""
    if uncompressed_bytes > max(_MIN_RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise BadInput(
            f"it expands to over {MAX_COMPRESSION_RATIO} times its size. "
            "If that is real data, save it uncompressed, as CSV or JSON Lines.",
            path,
        )


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def find_project_file() -> Path | None:
    """Return the nearest `evalpond.yaml` in or above the working directory, or None if there is none."""
    working_directory = Path.cwd()
    for directory in (working_directory, *working_directory.parents):
        if (project_file := directory / PROJECT_FILE_NAME).is_file():
            return project_file
    return None


def find_project_directory() -> Path:
    """Return the directory of the nearest `evalpond.yaml`, or the working directory if there is none."""
    project_file = find_project_file()
    return project_file.parent if project_file else Path.cwd()


def read_env_file(project_directory: Path) -> dict[str, str | None]:
    """Return the variables in the project's `.env` without setting them. A bare name has the value None."""
    env_file = project_directory / ".env"
    if not env_file.is_file():
        return {}
    from dotenv import dotenv_values

    with open_text(env_file) as stream:
        return dotenv_values(stream=stream)


def load_env_file(project_directory: Path | None = None) -> None:
    """Set the variables in the project's `.env` that are not set already.

    `project_directory` defaults to that of the nearest project file, or else to the working directory.
    """
    env_file = (project_directory or find_project_directory()) / ".env"
    if not env_file.is_file():
        return
    from dotenv import load_dotenv

    try:
        with open_text(env_file) as stream:
            load_dotenv(stream=stream)
    except ValueError as error:  # PowerShell's >> appends UTF-16, with its null bytes, to any file.
        raise BadInput(f"a variable cannot be set: {error}. Type it again as NAME=value.", env_file) from None


def _check_file_size(path: Path, max_bytes: int) -> None:
    size_bytes = path.stat().st_size
    if is_gzip(path):
        with path.open("rb") as compressed_file, gzip.open(compressed_file) as file:
            while file.read(_BLOCK_BYTES) and (size_bytes := file.tell()) <= max_bytes:
                check_compression_ratio(path, compressed_file.tell(), size_bytes)
    if size_bytes > max_bytes:
        raise BadInput(f"it holds over {max_bytes // 1_000_000:,} MB. Split it into smaller files.", path)


def _detect_encoding(path: Path) -> str:
    """Return chardet's encoding. Its default of 200 kB would miss non-ASCII text that comes later."""
    with _open_binary(path) as file:
        encoding = chardet.detect(
            file.read(_MAX_DETECTION_BYTES),
            max_bytes=_MAX_DETECTION_BYTES,
            include_encodings=_UNICODE_ENCODINGS + _WINDOWS_ENCODINGS,
            no_match_encoding=None,
        )["encoding"]
    if encoding is None:
        raise BadInput(
            "is binary, or its encoding cannot be detected. "
            "Save it as UTF-8 without control characters, or set a dataset's `encoding`.",
            path,
        )
    if encoding.lower() not in _UNICODE_ENCODINGS:
        logging.getLogger("evalpond").warning(
            "%s is not UTF-8, and was read as %s. If letters look wrong, save it as UTF-8.", path, encoding
        )
    return encoding


def _open_binary(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if is_gzip(path) else path.open("rb")


def _wrap_as_text(file: IO[bytes], encoding: str, path: Path) -> TextIO:
    try:
        return io.TextIOWrapper(file, _select_codec(file, encoding))
    except LookupError:
        raise BadInput(f"{encoding!r} is not an encoding. Name one such as cp1252.", path) from None


def _select_codec(file: IO[bytes], encoding: str) -> str:
    """Return the codec for `encoding` that skips a byte-order mark at the start of `file`."""
    codec_name = codecs.lookup(encoding).name
    if codec_name in ("ascii", "utf-8"):
        return "utf-8-sig"  # A superset of both, and what Excel calls UTF-8.
    if codec_name.endswith(("-le", "-be")):  # These decode the mark as a character.
        byte_order_mark = "\ufeff".encode(codec_name)
        has_byte_order_mark = file.read(len(byte_order_mark)) == byte_order_mark
        file.seek(0)
        if has_byte_order_mark:
            return codec_name.rpartition("-")[0]
    return encoding
