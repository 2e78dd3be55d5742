-- The fraction of each example's repeats that passed, keyed by its id and content hash.
SELECT example_id || example_hash, avg(passed::DOUBLE)
FROM {results}
WHERE passed IS NOT NULL
GROUP BY ALL
