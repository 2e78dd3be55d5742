chat: ORIGIN/v1/chat/completions
generate: ORIGIN/v1/models/m:generateContent
interactions: ORIGIN/v1/interactions
messages: ORIGIN/v1/messages
responses: ORIGIN/responses
