"""Journals, Parquet files and DuckDB views."""
