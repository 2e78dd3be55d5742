SELECT experiment_id, example_id, repeat, unnest(scores, max_depth := 2)
FROM (
    SELECT experiment_id, example_id, repeat, scores
    FROM {results}
    QUALIFY generation = max(generation) OVER (PARTITION BY experiment_id)
)
