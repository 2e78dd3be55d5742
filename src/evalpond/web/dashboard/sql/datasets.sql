SELECT
    name, dataset_version, example_count,
    strftime(make_timestamp(epoch_us(created_at)), '%Y-%m-%dT%H:%M:%S.%f+00:00') AS created_at
FROM {datasets}
