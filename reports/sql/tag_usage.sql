-- Cost and median latency by tag. A sum that includes an unknown cost is unknown.
-- The tags are passed in hexadecimal, because an SQL literal cannot hold every character.
SELECT
    experiment_id,
    tag,
    if(bool_or(cost_usd IS NULL AND status <> 'error'), NULL, sum(cost_usd)) AS total_cost_usd,
    median(latency_ms) AS median_latency_ms
FROM (SELECT experiment_id, status, cost_usd, latency_ms, unnest(list_distinct(tags)) AS tag FROM {results})
WHERE lower(hex(tag)) IN ({hex_tags})
GROUP BY experiment_id, tag
