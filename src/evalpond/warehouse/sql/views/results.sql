SELECT * EXCLUDE (scores, generation)
FROM {results}
QUALIFY generation = max(generation) OVER (PARTITION BY experiment_id)
