SELECT
    {suite} AS suite, {target} AS target, {version} AS version, result.example_id, result.repeat,
    example.inputs, example.reference, result.output, result.outcome, result.passed, result.scores,
    result.* EXCLUDE (example_id, repeat, output, outcome, passed, scores),
    example.name AS example_name, example.metadata AS example_metadata
FROM ({results}) AS result
JOIN {examples} AS example USING (example_id)
ORDER BY result.position, result.repeat
