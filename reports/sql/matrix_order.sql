-- The keys of the report's rows, worst first. Sorting them without their text takes little memory.
COPY (
    WITH ranked_results AS (
        SELECT
            example_id, example_hash, position, repeat,
            CASE
                WHEN hash(example_id, example_hash) IN (SELECT example_key FROM ({changes}) WHERE regressed) THEN 0
                WHEN outcome IN ('error', 'eval_error') THEN 1
                WHEN outcome = 'failed' THEN 2
                ELSE 3
            END AS rank
        FROM {run_results}
        ORDER BY rank, position, repeat
        LIMIT {max_results}
    )
    SELECT example_id, example_hash, repeat, min(position) AS position, min(rank) AS rank
    FROM ranked_results
    GROUP BY ALL
    ORDER BY rank, position, repeat
) TO {output_path} (FORMAT parquet)
