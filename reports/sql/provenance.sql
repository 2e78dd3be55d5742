-- Counts, pass rates, cost and latency
SELECT target, version, count(*) FILTER (results.passed) AS passed, total,
       count(*) FILTER (results.passed) / total AS pass_rate,
       if(count(results.cost_usd) = count(output), sum(results.cost_usd), NULL) AS cost_usd,
       quantile_cont(latency_ms, [0.5, 0.95]) AS p50_p95_ms
FROM results JOIN experiments USING (experiment_id)
WHERE experiment_id IN ({experiment_ids})
GROUP BY experiment_id, target, version, total;

-- Means and intervals, by evaluator and tag
SELECT target, version, metric, tag, n, mean, ci_low, ci_high
FROM metrics JOIN experiments USING (experiment_id)
WHERE experiment_id IN ({experiment_ids});

-- Differences from a baseline
SELECT baseline, candidate, metric, n, delta, ci, p_value, regressed, improved, verdict
FROM comparisons
WHERE candidate IN ({experiment_ids});
