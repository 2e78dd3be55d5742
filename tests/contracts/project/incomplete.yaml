# The example `unavailable` gets HTTP 500, so the run keeps its journals.
examples:
  - {id: available, question: available, reference: Paris}
  - {id: unavailable, question: unavailable, reference: Paris}
budget: 5
targets:
  bot: {model: "openai:echo", retries: 0, price: {input: 1, output: 2}}
evaluators:
  - {type: judge, criteria: Is it polite, model: grader}
