-- A partial or incomplete experiment does not represent its suite, so it is included only if it is in the run.
SELECT suite, target, version, pass_rate, pass_rate_ci, dataset_version
FROM {experiments}
WHERE pass_rate IS NOT NULL AND (status = 'complete' AND NOT partial OR experiment_id IN ({experiment_ids}))
