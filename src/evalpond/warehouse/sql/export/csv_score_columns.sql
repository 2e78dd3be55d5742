scores[{name}].score AS "score.{column_suffix}",
scores[{name}].passed AS "passed.{column_suffix}",
escape_formula(coalesce(scores[{name}].error, scores[{name}].reason)) AS "reason.{column_suffix}",
