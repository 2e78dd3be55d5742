judge: {function: "contract_functions:judge"}
targets:
  grader: {model: "openai:grader", retries: 0, price: {input: 1, output: 2}}
