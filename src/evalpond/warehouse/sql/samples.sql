-- One row per evaluator and tag. The columns are the fields of `MetricSample`.
-- `evaluator` is NULL for the result's outcome, and `tag` is NULL for all examples.
SELECT
    evaluator,
    tag,
    count(value) AS example_count,
    favg(value) AS example_mean,
    var_pop(value) * count(value) AS squared_deviations,
    sum(score_count)::BIGINT AS score_count,
    fsum(score_sum) AS score_sum,
    bool_and(value IN (0, 1)) AS is_binary,
    bool_and(value BETWEEN 0 AND 1) AS is_bounded,
    sum(passed)::BIGINT AS passed,
    sum(failed)::BIGINT AS failed,
    sum(errors)::BIGINT AS errors
FROM (SELECT *, unnest(list_prepend(NULL, list_distinct(tags))) AS tag FROM {per_example})
GROUP BY ALL
ORDER BY tag NULLS FIRST, evaluator NULLS FIRST
