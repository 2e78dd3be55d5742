anthropic: '{"model":"anthropic:m","system":"Be brief.","max_tokens":50,"temperature":0.5,"base_url":"ORIGIN/anthropic","price":{"input":1.0,"output":2.0},"timeout":30.0,"retries":0,"prompt":[{"role":"user","content":"Answer:
  {{ question }}"}]}'
combo: '{"combo":["openai","function"],"strategy":"fallback","members":{"openai":{"model":"openai:m","system":"Be
  brief.","max_tokens":50,"temperature":0.5,"base_url":"ORIGIN/openai","price":{"input":1.0,"output":2.0},"timeout":30.0,"retries":0,"prompt":[{"role":"user","content":"Answer:
  {{ question }}"}]},"function":{"function":"contract_functions:answer","args":{"suffix":"!"},"concurrency":1}}}'
function: '{"function":"contract_functions:answer","args":{"suffix":"!"},"concurrency":1}'
gemini: '{"model":"gemini:m","system":"Be brief.","max_tokens":50,"temperature":0.5,"base_url":"ORIGIN/gemini","price":{"input":1.0,"output":2.0},"timeout":30.0,"retries":0,"prompt":[{"role":"user","content":"Answer:
  {{ question }}"}]}'
gemini-generate: '{"model":"gemini-generate:m","system":"Be brief.","max_tokens":50,"temperature":0.5,"base_url":"ORIGIN/gemini-generate","price":{"input":1.0,"output":2.0},"timeout":30.0,"retries":0,"prompt":[{"role":"user","content":"Answer:
  {{ question }}"}]}'
openai: '{"model":"openai:m","system":"Be brief.","max_tokens":50,"temperature":0.5,"base_url":"ORIGIN/openai","price":{"input":1.0,"output":2.0},"timeout":30.0,"retries":0,"prompt":[{"role":"user","content":"Answer:
  {{ question }}"}]}'
openai-responses: '{"model":"openai-responses:m","system":"Be brief.","max_tokens":50,"temperature":0.5,"base_url":"ORIGIN/openai-responses","price":{"input":1.0,"output":2.0},"timeout":30.0,"retries":0,"prompt":[{"role":"user","content":"Answer:
  {{ question }}"}]}'
recorded: '{"outputs":"outputs.jsonl","column":"text","fields":{"latency_ms":"ms"}}'
service: '{"url":"ORIGIN/service","body":{"q":"{{ question }}"},"answer":"reply.text","retries":0}'
