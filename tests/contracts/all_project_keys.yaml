# An evalpond.yaml with every key, every `format` and every `notify.when` value. No URL is requested.
targets:
  shared: {model: "chat:m"}
providers:
  chat:
    format: openai-chat
    base_url: ORIGIN
    base_url_env: GATEWAY_URL
    base_path: /v1
    api_key_env: [GATEWAY_KEY]
    api_key_header: x-key
    headers: {X-Team: team}
    optional_headers_env: {X-Project: GATEWAY_PROJECT}
    max_tokens_field: max_completion_tokens
    json_schema: false
    local: true
    prices: openai
  responses: {format: openai-responses, base_url: ORIGIN, local: true}
  messages: {format: anthropic, base_url: ORIGIN, local: true}
  interactions: {format: gemini, base_url: ORIGIN, local: true}
  generate: {format: gemini-generate, base_url: ORIGIN, local: true}
default_provider: chat
default_model: m
keys:
  team: {provider: openai, env: TEAM_KEY}
judge: shared
limits: {concurrency: 2, rpm: 60, tpm: 1000, timeout: 30, retries: 1}
suites: [.]
prefect: false
dask: local
notify:
  url_env: ALERT_URL
  when: [broken, failed, regression, inconclusive, always]
