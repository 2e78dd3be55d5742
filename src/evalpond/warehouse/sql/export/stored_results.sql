SELECT * EXCLUDE (generation) REPLACE (
    map_from_entries([(entry.evaluator, {
        'score': entry.score, 'passed': entry.passed, 'reason': entry.reason, 'error': entry.error,
        'error_is_permanent': entry.error_is_permanent, 'cost_usd': entry.cost_usd, 'metadata': entry.metadata,
        'evaluator_hash': entry.evaluator_hash
    }) FOR entry IN scores]) AS scores
)
FROM {results}
WHERE position BETWEEN {first_position} AND {last_position}
