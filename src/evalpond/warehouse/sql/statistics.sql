-- The statistics that one evaluator recorded for each result, from which its dataset-level metrics are computed.
SELECT example_id, tags, statistics
FROM (
    SELECT
        example_id, tags,
        [entry FOR entry IN scores IF entry.evaluator = $evaluator][1].metadata -> 'statistics' AS statistics
    FROM {results}
)
WHERE statistics IS NOT NULL
