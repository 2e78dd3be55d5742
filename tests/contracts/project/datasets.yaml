examples:
  - {question: No id, reference: "4"}
  - {question: No id, reference: "4"}
  - {question: "Unicode é 日本", reference: [a, b]}
  - {inputs: {b: 1.0, a: [true, null, {z: 1, y: 2.5}]}, reference: {id: 7}}
  - id: all-fields
    name: All fields
    inputs: {question: Why}
    reference: Because
    tags: [y, x]
    metadata: {source: test}
    evaluators: [{type: contains, value: P}]
    model: "openai:m"
    max_tokens: 9
targets:
  function: {function: "contract_functions:answer"}
evaluators: [{type: length, max: 20}]
