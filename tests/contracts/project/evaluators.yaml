# Every built-in type but `similarity`, whose hash depends on a port: see models.yaml.
examples:
  - {id: france, inputs: {question: "Capital of France?", contexts: [Paris is the capital.]}, reference: Paris}
targets:
  old: {function: "contract_functions:answer"}
  new: {function: "contract_functions:answer", args: {suffix: "!"}}
evaluators:
  - exact
  - {type: exact, name: exact_options, ignore_case: true, negate: true, threshold: 0.9, extract: '(\w+)'}
  - contains
  - starts_with
  - {type: regex, value: 'P\w+'}
  - {type: numeric, value: 4, tolerance: 0.01}
  - {type: length, max: 3, unit: words}
  - {type: choice, value: B}
  - refusal
  - {type: classification, labels: [Paris, Rome]}
  - levenshtein
  - f1
  - bleu
  - chrf
  - rouge
  - {type: json, schema: {required: [id]}}
  - {type: json_match, value: {id: 7}}
  - {type: tool_calls, value: [find]}
  - {type: latency, max_ms: 600000}
  - {type: cost, max_usd: 0.01}
  - {type: any, of: [exact, contains]}
  - {type: all, of: [exact, {type: contains, weight: 3}]}
  - {type: all, name: all_by_score, threshold: 0.6, of: [exact, {type: any, of: [f1, {type: judge, criteria: Is it nested}]}]}
  - {type: python, function: "contract_functions:is_short"}
  - {type: python, name: injected, function: "contract_functions:has_all_parameters"}
  - {type: "contract_functions:Shouts", name: custom, marks: 2}
  - {type: todo, reason: check the tone}
  - {type: judge, criteria: Is it polite}
  - {type: judge, name: judge_choices, prompt: "Is {{ question }} answered politely?", choices: {polite: 1, rude: 0}, include: [contexts]}
  - {type: rubric, criteria: Names the city}
  - factuality
  - faithfulness
  - answer_relevance
  - context_relevance
  - pairwise
