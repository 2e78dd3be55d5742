-- All examples that a primary comparison counts as regressed or improved. The comparison lists only the first.
-- It compares one evaluator's scores, or pass and fail if the evaluator is NULL.
COPY (
    SELECT example_key, {column_index} AS column_index, candidate_value < baseline_value AS regressed
    FROM (
        SELECT
            example_key,
            avg(value) FILTER (NOT is_candidate) AS baseline_value,
            avg(value) FILTER (is_candidate) AS candidate_value
        FROM (
            SELECT
                hash(example_id, example_hash) AS example_key,
                experiment_id = {candidate_id} AS is_candidate,
                [
                    entry FOR entry IN scores
                    IF coalesce(entry.evaluator = {evaluator}, entry.passed IS NOT NULL)
                ] AS compared_scores,
                if({evaluator} IS NULL, passed::DOUBLE, compared_scores[1].score) AS value
            FROM {results}
            WHERE hash(example_id) % {slice_count} = {slice_index}
        )
        GROUP BY example_key, hash(list_sort([entry.evaluator_hash FOR entry IN compared_scores]))
    )
    WHERE abs(candidate_value - baseline_value) > 1e-12 * abs(baseline_value)
) TO {output_path} (FORMAT parquet)
