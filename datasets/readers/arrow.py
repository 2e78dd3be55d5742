"""Readers for Parquet files, in-memory tables and Hugging Face datasets, which yield JSON-compatible values.

A table is a pandas or Polars frame, a Hugging Face dataset, or any object that exports an Arrow stream.
"""

import math
import sys
from collections.abc import Collection, Iterable, Iterator
from datetime import date, time
from importlib import import_module
from pathlib import Path
from typing import Any

from evalpond.core.errors import BadInput, describe_exception, format_suggestion
from evalpond.core.files import check_compression_ratio
from evalpond.datasets.columns import DatasetRow, NumberedRows
from evalpond.datasets.readers.base import (
    CHARACTERS_PER_ITEM,
    MAX_ROW_CHARACTERS,
    ROW_TOO_LONG_MESSAGE,
    SourceFile,
    decode_json_value,
)

MAX_BATCH_ROWS = 2048

_BATCH_BYTES = 1 << 20
_MAX_BYTES_PER_CHARACTER = 4
# One of these is in every directory that Hugging Face's `save_to_disk` writes.
_SAVED_DATASET_FILE_NAMES = ("state.json", "dataset_dict.json")


def read_parquet(source: SourceFile) -> NumberedRows:
    import pyarrow
    import pyarrow.parquet

    try:
        with source.path.open("rb") as file:
            parquet_file = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=_BATCH_BYTES)
            batch_size = _choose_batch_size(parquet_file, source)
            yield from read_arrow_batches(parquet_file.iter_batches(batch_size, use_threads=False))
        # Otherwise the pool retains the largest pages for the whole run.
        pyarrow.default_memory_pool().release_unused()
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise BadInput(f"cannot be read as Parquet: {str(error).rstrip('.')}. Export it again.") from None


def read_arrow_batches(batches: Iterable[Any], json_columns: Collection[str] = ()) -> NumberedRows:
    """Return the rows of Arrow record batches, decoding the text in `json_columns` as JSON."""
    return enumerate(_iter_batch_rows(batches, json_columns), 1)


def read_dataframe(frame: Any) -> NumberedRows | None:
    """Return the rows of a table, or None if `frame` is not one. No library is imported to check its type."""
    class_names = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(frame).__mro__}
    if ("pandas", "DataFrame") in class_names:
        return enumerate(_iter_pandas_rows(frame), 1)
    if ("polars", "LazyFrame") in class_names:
        return read_dataframe(frame.collect())
    if ("polars", "DataFrame") in class_names and any(dtype.is_object() for dtype in frame.dtypes):
        return enumerate(map(_to_json_value, frame.iter_rows(named=True)), 1)
    if any(package == "datasets" and "Dataset" in name for package, name in class_names):
        return _read_hugging_face_dataset(frame)
    return _read_arrow_stream(frame) if hasattr(frame, "__arrow_c_stream__") else None


def load_hugging_face_dataset(path: Path, subset: str | None, split: str | None) -> NumberedRows:
    """Yield the rows of the dataset at `path`, which is a local directory or a name on the Hub."""
    library = _import_hugging_face_datasets()
    library.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # It would report even the loading of a local directory.
    try:
        if any((path / name).exists() for name in _SAVED_DATASET_FILE_NAMES):
            dataset = library.load_from_disk(str(path))
        else:
            dataset = library.load_dataset(path.as_posix(), subset, split=split)
    except Exception as error:
        reason = describe_exception(error).rstrip(".")
        raise BadInput(f"cannot be loaded: {reason}. Check its name, `subset` and `split`.") from None
    yield from _read_hugging_face_dataset(dataset, split)


def _choose_batch_size(parquet_file: Any, source: SourceFile) -> int:
    """Return fewer rows per batch for larger rows, checking the limits before any data is decompressed."""
    row_groups = list(map(parquet_file.metadata.row_group, range(parquet_file.num_row_groups)))
    uncompressed_bytes = sum(row_group.total_byte_size for row_group in row_groups)
    check_compression_ratio(source.path, source.path.stat().st_size, uncompressed_bytes)
    row_bytes: int = max(map(_estimate_mean_row_bytes, row_groups), default=0)
    # Dictionary encoding stores a long string that every row repeats only once, so the mean misses it.
    if (first_row := next(parquet_file.iter_batches(1, use_threads=False), None)) is not None:
        row_bytes = max(row_bytes, first_row.nbytes)
    return min(MAX_BATCH_ROWS, _BATCH_BYTES // (row_bytes + 1) + 1)


def _estimate_mean_row_bytes(row_group: Any) -> int:
    row_count = max(row_group.num_rows, 1)
    value_count = sum(row_group.column(index).num_values for index in range(row_group.num_columns))
    item_characters = CHARACTERS_PER_ITEM * value_count
    min_text_characters = row_group.total_byte_size // _MAX_BYTES_PER_CHARACTER
    if max(item_characters, min_text_characters) > MAX_ROW_CHARACTERS * row_count:
        raise BadInput(ROW_TOO_LONG_MESSAGE)
    return int(max(item_characters, row_group.total_byte_size) // row_count)


def _read_arrow_stream(table: Any) -> NumberedRows:
    import pyarrow

    try:
        yield from read_arrow_batches(pyarrow.RecordBatchReader.from_stream(table))
    except pyarrow.ArrowException as error:
        raise BadInput(f"this cannot be read as a table: {error}. Give one with named columns.") from None


def _iter_batch_rows(batches: Iterable[Any], json_columns: Collection[str]) -> Iterator[DatasetRow]:
    for batch in batches:
        for start in range(0, batch.num_rows, MAX_BATCH_ROWS):
            columns = zip(batch.schema.names, batch.slice(start, MAX_BATCH_ROWS).columns, strict=True)
            yield from _transpose_columns(
                (name, _convert_arrow_column(name, column, name in json_columns)) for name, column in columns
            )


def _transpose_columns(columns: Iterable[tuple[str, list[Any]]]) -> Iterator[DatasetRow]:
    values_by_name = {}
    for name, values in columns:
        if name in values_by_name:
            raise BadInput(f"two columns are named {name!r}. Rename or delete one.")
        if not name.startswith("__index_level_"):  # The row numbers that pandas adds.
            values_by_name[name] = values
    for cells in zip(*values_by_name.values(), strict=True):
        yield dict(zip(values_by_name, cells, strict=True))


def _convert_arrow_column(name: str, column: Any, is_json: bool = False) -> list[Any]:
    if column.type == "float32":  # A direct cast would turn 0.1 into 0.10000000149.
        column = column.cast("string").cast("float64")
    try:
        values = column.to_pylist(maps_as_pydicts="strict")
        if is_json or getattr(column.type, "extension_name", None) == "arrow.json":
            return [value and decode_json_value(value) for value in values]
        return list(map(_to_json_value, values))
    except (ValueError, KeyError, OverflowError) as error:
        raise BadInput(f"the column {name!r} cannot be read: {error}. Export it as text.") from None


def _to_json_value(value: Any) -> Any:
    if value is None or isinstance(value, str | int | bytes):
        return value
    if isinstance(value, float):
        if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        return None if math.isnan(value) else value
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if hasattr(value, "tolist"):
        return _to_json_value(value.tolist())
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _iter_pandas_rows(frame: Any) -> Iterator[DatasetRow]:
    if frame.columns.nlevels > 1:
        raise BadInput("the column names have several levels. Give each column one name.")
    if index_names := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(index_names)
    columns = [(str(name), _restore_integers(column)) for name, column in frame.items()]
    for start in range(0, len(frame), MAX_BATCH_ROWS):
        yield from _transpose_columns(
            (name, _convert_pandas_column(name, column.iloc[start : start + MAX_BATCH_ROWS]))
            for name, column in columns
        )


def _restore_integers(column: Any) -> Any:
    """Undo pandas' conversion of an integer column with a missing value to floats, such as 4 to 4.0."""
    return column.convert_dtypes() if column.dtype == "float64" and column.hasnans else column


def _convert_pandas_column(name: str, column: Any) -> list[Any]:
    import pyarrow

    if column.dtype == "float32":
        return _convert_arrow_column(name, pyarrow.array(column))
    # Arrow would reject a column of mixed types, and give every dict the keys of all the others.
    return [
        None if is_missing else _to_json_value(value)
        for value, is_missing in zip(column, column.isna(), strict=True)
    ]


def _read_hugging_face_dataset(dataset: Any, split: str | None = None) -> NumberedRows:
    """Yield the rows with each class label replaced by its name, which is what a model can output."""
    if isinstance(dataset, dict):
        dataset = dataset[_choose_split(list(map(str, dataset)), split)]
    features = dataset.features or {}
    labels = {column: feature.names for column, feature in features.items() if hasattr(feature, "int2str")}
    for row_number, row in read_arrow_batches(dataset.with_format("arrow").iter(MAX_BATCH_ROWS)):
        for column, names in labels.items():
            row[column] = None if row[column] is None or row[column] < 0 else names[row[column]]
        yield row_number, row


def _choose_split(splits: list[str], split: str | None) -> str:
    if split is None and len(splits) != 1:
        raise BadInput(f"it has several splits: {', '.join(splits)}. Choose one with `split`.")
    if split and split not in splits:
        raise BadInput(f"it has no split {split!r}. {format_suggestion(split, splits)}")
    return split or splits[0]


def _import_hugging_face_datasets() -> Any:
    """Import the installed package, even if the project's own `datasets` comes first on `sys.path`."""
    from importlib.metadata import PackageNotFoundError, distribution

    try:
        site_packages = str(distribution("datasets").locate_file(""))
    except PackageNotFoundError:
        raise BadInput("Hugging Face datasets need an extra. Install evalpond[huggingface].") from None
    sys.path.insert(0, site_packages)
    try:
        library = import_module("datasets")
    finally:
        sys.path.remove(site_packages)
    if not hasattr(library, "load_dataset"):
        raise BadInput("your module `datasets` shadows Hugging Face's package. Rename it.")
    return library
