-- A row group is buffered in memory until it is full, so it is also limited in bytes, for long texts.
COPY ({query}) TO {file} (
    FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 16384, ROW_GROUP_SIZE_BYTES '32MB'
)
