-- The outputs of the regressed examples. With repeats: the baseline's best and the candidate's worst.
WITH baseline_outputs AS (
    SELECT example_id, arg_min(output, (passed IS NOT TRUE, repeat)) AS output
    FROM {baseline} WHERE example_id IN (SELECT unnest($ids)) GROUP BY example_id
), candidate_outputs AS (
    SELECT example_id, arg_min(output, (passed IS NOT FALSE, repeat)) AS output
    FROM {candidate} WHERE example_id IN (SELECT unnest($ids)) GROUP BY example_id
)
SELECT example_id, inputs, reference ->> '$', baseline_outputs.output, candidate_outputs.output
FROM {examples} JOIN baseline_outputs USING (example_id) JOIN candidate_outputs USING (example_id)
ORDER BY list_position($ids, example_id)
