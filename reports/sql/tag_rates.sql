-- Pass rates of the tags with the most examples. A dataset can have as many tags as examples, hence the limit.
SELECT
    tag,
    list({
        'experiment_id': experiment_id, 'rate': mean, 'ci': if(ci_low IS NULL, NULL, [ci_low, ci_high]),
        'passed': passed, 'n': n
    }) AS tag_rates,
    count(*) OVER () AS total_tag_count
FROM {metrics}
WHERE tag IS NOT NULL AND evaluator IS NULL AND mean IS NOT NULL
GROUP BY tag
ORDER BY max(n) DESC, tag
LIMIT {limit}
