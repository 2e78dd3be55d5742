# Evaluators that call a model. ORIGIN is replaced with the origin of the test's server.
examples:
  - {id: france, question: "Capital of France?", reference: Paris}
baseline: none
targets:
  function: {function: "contract_functions:answer", args: {suffix: "!"}}
evaluators:
  - {type: judge, criteria: Is it polite, model: "openai:grader"}
  - {type: similarity, model: "openai:embedder"}
