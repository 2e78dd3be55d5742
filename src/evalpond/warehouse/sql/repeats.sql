-- The numbers of examples that passed in any repeat, in all repeats, and in only some.
SELECT
    count(*) FILTER (pass_count > 0) AS any_pass_count,
    count(*) FILTER (pass_count = {repeats}) AS all_pass_count,
    count(*) FILTER (pass_count > 0 AND fail_count > 0) AS flaky_count,
    coalesce(arg_min(example_id, position, {max_listed_examples}) FILTER (pass_count > 0 AND fail_count > 0), [])
        AS flaky_example_ids
FROM (
    SELECT
        example_id, position,
        count(*) FILTER (passed) AS pass_count, count(*) FILTER (NOT passed) AS fail_count
    FROM {results}
    GROUP BY ALL
)
