-- Totals over an experiment's results. The columns are the fields of `ResultCounts`.
-- A sum that includes an unknown value is unknown. A result with an error adds only its known cost.
SELECT
    count(*) FILTER (outcome = 'passed') AS passed,
    count(*) FILTER (outcome = 'failed') AS failed,
    count(*) FILTER (outcome = 'error') AS errors,
    count(*) FILTER (outcome = 'eval_error') AS eval_errors,
    count(*) FILTER (outcome = 'no_verdict') AS no_verdict,
    count(*) FILTER (status = 'truncated') AS truncated,
    count(*) FILTER (status = 'refused') AS refused,
    count(*) FILTER (reused) AS reused,
    count(*) FILTER (final) AS final,
    if(bool_or(has_output AND cost_usd IS NULL), NULL, fsum(cost_usd)) AS cost_usd,
    if(bool_or(has_output AND input_tokens IS NULL), NULL, sum(input_tokens)) AS input_tokens,
    if(bool_or(has_output AND output_tokens IS NULL), NULL, sum(output_tokens)) AS output_tokens,
    if(bool_or(list_count(eval_costs) < len(eval_costs)), NULL, coalesce(fsum(list_sum(eval_costs)), 0))
        AS eval_cost_usd,
    quantile_cont(latency_ms, [0.5, 0.95, 0.99]) AS latency_percentiles_ms
FROM (
    SELECT *, status <> 'error' AS has_output, [entry.cost_usd FOR entry IN scores] AS eval_costs
    FROM {results}
)
