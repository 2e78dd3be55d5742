-- Reads every column, so that DuckDB raises an error for a value of the wrong type.
SELECT count(COLUMNS(*)) FROM ({rows})
