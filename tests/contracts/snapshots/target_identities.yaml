anthropic: '{"base_url":"ORIGIN/anthropic","max_tokens":50,"model":"anthropic:m","prompt":[{"role":"user","content":"Answer:
  {{ question }}"}],"system":"Be brief.","temperature":0.5}'
combo: '{"combo":["openai","function"],"members":{"openai":{"model":"openai:m","system":"Be brief.","max_tokens":50,"temperature":0.5,"base_url":"ORIGIN/openai","prompt":[{"role":"user","content":"Answer:
  {{ question }}"}]},"function":{"function":"contract_functions:answer","args":{"suffix":"!"}}},"strategy":"fallback"}'
function: '{"args":{"suffix":"!"},"function":"contract_functions:answer"}'
gemini: '{"base_url":"ORIGIN/gemini","max_tokens":50,"model":"gemini:m","prompt":[{"role":"user","content":"Answer:
  {{ question }}"}],"system":"Be brief.","temperature":0.5}'
gemini-generate: '{"base_url":"ORIGIN/gemini-generate","max_tokens":50,"model":"gemini-generate:m","prompt":[{"role":"user","content":"Answer:
  {{ question }}"}],"system":"Be brief.","temperature":0.5}'
openai: '{"base_url":"ORIGIN/openai","max_tokens":50,"model":"openai:m","prompt":[{"role":"user","content":"Answer:
  {{ question }}"}],"system":"Be brief.","temperature":0.5}'
openai-responses: '{"base_url":"ORIGIN/openai-responses","max_tokens":50,"model":"openai-responses:m","prompt":[{"role":"user","content":"Answer:
  {{ question }}"}],"system":"Be brief.","temperature":0.5}'
recorded: '{"column":"text","fields":{"latency_ms":"ms"},"outputs":"outputs.jsonl"}'
service: '{"answer":"reply.text","body":{"q":"{{ question }}"},"url":"ORIGIN/service"}'
