SELECT * EXCLUDE (generation)
FROM {metrics}
QUALIFY generation = max(generation) OVER (PARTITION BY experiment_id)
