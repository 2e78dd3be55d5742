"""Measure loading a million rows into a warehouse, in a separate process for each file format.

Usage: python benchmarks/loading.py [ROWS]
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import BYTES_PER_RSS_UNIT

FILE_EXTENSIONS = ("csv", "jsonl", "parquet")


def main() -> None:
    match sys.argv[1:]:
        case ["write", file_name, row_count]:
            write_dataset(file_name, int(row_count))
        case ["load", file_name, row_count]:
            load_dataset(file_name, int(row_count))
        case arguments:
            measure_formats(*map(int, arguments))


def measure_formats(row_count: int = 1_000_000) -> None:
    print("| Format | CPU time | Peak memory |\n|---|---|---|")
    command = [sys.executable, Path(__file__).resolve()]
    for extension in FILE_EXTENSIONS:
        arguments = [f"cases.{extension}", str(row_count)]
        with TemporaryDirectory() as directory:
            subprocess.run([*command, "write", *arguments], cwd=directory, check=True)
            process = subprocess.Popen([*command, "load", *arguments], cwd=directory)
            _, wait_status, usage = os.wait4(process.pid, 0)
        if wait_status:
            sys.exit(f"Loading {extension} failed.")
        peak_mb = usage.ru_maxrss * BYTES_PER_RSS_UNIT / 1e6
        print(f"| {extension} | {usage.ru_utime + usage.ru_stime:.1f} s | {peak_mb:.0f} MB |", flush=True)


def write_dataset(file_name: str, row_count: int) -> None:
    import duckdb

    columns = "format('What is {} plus 7?', range) AS question, range + 7 AS expected"
    duckdb.execute(f"COPY (SELECT {columns} FROM range({row_count})) TO '{file_name}'")


def load_dataset(file_name: str, row_count: int) -> None:
    from evalpond import Dataset
    from evalpond.warehouse.datasets import store_dataset
    from evalpond.warehouse.views import query_views
    from evalpond.warehouse.warehouse import Warehouse

    dataset, warehouse = Dataset.from_file(file_name), Warehouse(Path(f"warehouse-of-{file_name}")).open()
    store_dataset(warehouse, dataset.name, dataset.version, dataset)
    _, [(stored_count,)] = query_views(warehouse.directory, "SELECT count(*) FROM examples")
    if stored_count != row_count:
        sys.exit(f"The warehouse has {stored_count} of the {row_count} rows in {file_name}.")


if __name__ == "__main__":
    main()
