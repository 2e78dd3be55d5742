-- Results are selected before their text columns are joined, so that reading a few out of a million is cheap.
WITH selection AS (
    SELECT position, repeat FROM {results}
    WHERE ($outcomes IS NULL OR list_contains($outcomes, outcome))
        AND ($example_id IS NULL OR example_id = $example_id)
    ORDER BY position, repeat
    LIMIT $limit
)
SELECT to_json(result), example.inputs, example.reference
FROM {results} AS result
SEMI JOIN selection USING (position, repeat)
JOIN {examples} AS example USING (example_id)
ORDER BY result.position, result.repeat
