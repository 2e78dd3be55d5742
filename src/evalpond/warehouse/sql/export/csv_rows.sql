SELECT
    escape_formula(suite) AS suite, escape_formula(target) AS target, version,
    escape_formula(example_id) AS example_id, repeat, inputs, escape_formula(reference ->> '$') AS reference,
    escape_formula(output) AS output, status, outcome, passed,
    {score_columns}
    escape_formula(error) AS error, escape_formula(error_kind) AS error_kind, latency_ms, input_tokens,
    output_tokens, cost_usd, escape_formula(model) AS model, escape_formula(trace_id) AS trace_id,
    to_json(tags) AS tags, to_json(scores) AS scores, experiment_id
FROM ({rows})
