progress/UUID.json:
  $: [cost_usd, done, errors, skipped, total]
requests/UUID.json:
  $: [api_key_id, is_flow_run, run_id, suite_id, suite_name, targets, total]
  $.targets: ['openai:m']
  $.targets.openai:m: [id, type]
suites/69f1bcf6cec88e47.json:
  $: [cases, created_at, description, format, id, name, unique_name, updated_at]
  $.cases: [evaluators, expected, id, input, model, name, reference, tags]
  $.cases.expected: [strategy, value]
  $.cases.input: [max_tokens, messages]
  $.cases.input.messages: [content, role]
