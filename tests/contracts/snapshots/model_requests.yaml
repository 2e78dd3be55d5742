anthropic: 'ORIGIN/anthropic/v1/messages {"model":"m","max_tokens":50,"system":"Be brief.","messages":[{"role":"user","content":"Answer:
  Capital of France? é"}],"temperature":0.5}'
gemini: 'ORIGIN/gemini/v1/interactions {"model":"m","system_instruction":"Be brief.","input":[{"type":"user_input","content":[{"type":"text","text":"Answer:
  Capital of France? é"}]}],"generation_config":{"max_output_tokens":50,"temperature":0.5},"store":false}'
gemini-generate: 'ORIGIN/gemini-generate/v1/models/m:generateContent {"contents":[{"role":"user","parts":[{"text":"Answer:
  Capital of France? é"}]}],"systemInstruction":{"role":"user","parts":[{"text":"Be brief."}]},"generationConfig":{"maxOutputTokens":50,"temperature":0.5}}'
openai: 'ORIGIN/openai/chat/completions {"model":"m","messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Answer:
  Capital of France? é"}],"max_tokens":50,"temperature":0.5}'
openai-responses: 'ORIGIN/openai-responses/responses {"model":"m","instructions":"Be brief.","input":[{"role":"user","content":"Answer:
  Capital of France? é"}],"max_output_tokens":50,"temperature":0.5,"store":false}'
