"""The reader for each format. A reader yields numbered rows, which `RowMapper` converts to examples."""
