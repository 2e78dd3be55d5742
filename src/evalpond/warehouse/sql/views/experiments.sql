SELECT * EXCLUDE (generation)
FROM {experiments}
QUALIFY generation = max(generation) OVER (PARTITION BY experiment_id)
