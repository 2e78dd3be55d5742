# ORIGIN is replaced with the origin of the test's server.
examples:
  - {id: france, question: "Capital of France? é", reference: Paris}
prompt: "Answer: {{ question }}"
evaluators: [exact]
baseline: none
targets:
  openai: &model
    model: "openai:m"
    base_url: ORIGIN/openai
    system: Be brief.
    temperature: 0.5
    max_tokens: 50
    retries: 0
    timeout: 30
    price: {input: 1, output: 2}
  openai-responses: {<<: *model, model: "openai-responses:m", base_url: ORIGIN/openai-responses}
  anthropic: {<<: *model, model: "anthropic:m", base_url: ORIGIN/anthropic}
  gemini: {<<: *model, model: "gemini:m", base_url: ORIGIN/gemini}
  gemini-generate: {<<: *model, model: "gemini-generate:m", base_url: ORIGIN/gemini-generate}
  function: {function: "contract_functions:answer", args: {suffix: "!"}, concurrency: 1}
  service: {url: ORIGIN/service, body: {q: "{{ question }}"}, answer: reply.text, retries: 0}
  combo: {combo: [openai, function], strategy: fallback}
  recorded: {outputs: outputs.jsonl, column: text, fields: {latency_ms: ms}}
