SELECT table_name, column_name, data_type
FROM duckdb_columns()
WHERE schema_name = 'stored'
ORDER BY table_oid, column_index
