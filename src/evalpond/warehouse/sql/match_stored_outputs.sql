-- For each lookup key, the newest stored result with the same repeat and the same value in the key's column.
-- A result of the same example is preferred. Only the text of the matches is read, because the warehouse may
-- hold many times more results than there are keys.
WITH lookup_keys AS (
    SELECT * FROM read_json(
        {lookup_keys}, format = 'newline_delimited', hive_partitioning = false,
        columns = {'shard': 'INTEGER', 'id': 'VARCHAR', 'hash': 'VARCHAR', 'repeat': 'INTEGER', 'key': 'VARCHAR'}
    )
), candidates AS (
    SELECT {column} AS key, repeat, example_id, experiment_id, position, generation
    FROM {results}
    WHERE key IN (SELECT key FROM lookup_keys)
), newest AS (
    SELECT key, repeat, arg_max((experiment_id, position), generation) AS result_key
    FROM candidates GROUP BY ALL
), newest_of_example AS (
    SELECT key, repeat, example_id AS id, arg_max((experiment_id, position), generation) AS result_key
    FROM candidates GROUP BY ALL
), matches AS (
    SELECT lookup_keys.*, coalesce(newest_of_example.result_key, newest.result_key) AS result_key
    FROM lookup_keys
    JOIN newest USING (key, repeat)
    LEFT JOIN newest_of_example USING (key, repeat, id)
)
SELECT matches.shard, matches.id, matches.hash, to_json(result)
FROM matches
JOIN {results} AS result
    ON result.experiment_id = result_key[1] AND result.position = result_key[2] AND result.repeat = matches.repeat
ORDER BY matches.shard
