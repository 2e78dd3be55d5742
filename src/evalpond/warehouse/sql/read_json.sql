SELECT * FROM read_json(
    {files}, format = 'newline_delimited', columns = {columns},
    hive_partitioning = false, maximum_object_size = {max_line_bytes}
)
