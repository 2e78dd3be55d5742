-- An experiment's results with their examples. If $include_pending, the examples without a result follow.
SELECT
    example_id, example.name, example.evaluators, example.reference,
    result.passed, result.output, result.error, result.latency_ms,
    result.status IS NULL AS is_pending,
    [
        score.evaluator || ': ' || score.error FOR score IN result.scores IF score.error IS NOT NULL
    ] AS evaluator_errors,
    [
        score.evaluator || ': ' || score.reason FOR score IN result.scores
        IF NOT score.passed AND score.reason IS NOT NULL
    ] AS reasons
FROM {examples} AS example
LEFT JOIN (FROM {results} ORDER BY position, repeat LIMIT $limit) AS result USING (example_id)
WHERE $include_pending OR result.status IS NOT NULL
ORDER BY result.position NULLS LAST, result.repeat, example_id
LIMIT $limit
