-- How many examples have `$tag`, and which of them did not pass.
SELECT
    count(DISTINCT example_id) AS tagged_count,
    count(DISTINCT example_id) FILTER (outcome <> 'passed') AS failure_count,
    arg_min(example_id, position, 3) FILTER (outcome <> 'passed') AS first_failure_ids
FROM {results}
WHERE list_contains(tags, $tag)
