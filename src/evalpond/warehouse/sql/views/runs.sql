SELECT * EXCLUDE (generation)
FROM {runs}
QUALIFY generation = max(generation) OVER (PARTITION BY run_id)
