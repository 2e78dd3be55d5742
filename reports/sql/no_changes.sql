-- An empty relation with the columns of changes.sql.
SELECT 0::UBIGINT AS example_key, 0 AS column_index, false AS regressed WHERE false
