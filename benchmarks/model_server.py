"""An OpenAI-compatible server that computes the sum at the end of the prompt.

Its base path is /LATENCY_MS/SIGMA/RATE_LIMIT/v1. Latencies are log-normal, with median LATENCY_MS and shape
SIGMA. RATE_LIMIT is the number of requests per second that a token bucket accepts, or 0 for no limit.

Usage: python benchmarks/model_server.py PORT
"""

import asyncio
import json
import random
import sys
import time
from functools import cache

from aiohttp import web

JUDGE_OUTPUT = json.dumps({"reason": "The sum is right.", "score": 1})


class TokenBucket:
    def __init__(self, rate_per_second: int) -> None:
        self._rate_per_second = rate_per_second
        self._tokens = float(rate_per_second)
        self._refill_time = time.monotonic()

    def try_acquire(self) -> bool:
        now = time.monotonic()
        tokens = min(self._rate_per_second, self._tokens + (now - self._refill_time) * self._rate_per_second)
        self._tokens, self._refill_time = tokens - (tokens >= 1), now
        return tokens >= 1


get_token_bucket = cache(TokenBucket)


def main() -> None:
    app = web.Application()
    app.router.add_post("/{latency_ms}/{sigma}/{rate_limit}/v1/chat/completions", handle_chat_completion)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=1024, access_log=None, print=None)


async def handle_chat_completion(request: web.Request) -> web.StreamResponse:
    body, parameters = await request.json(), request.match_info
    if (rate_limit := int(parameters["rate_limit"])) and not get_token_bucket(rate_limit).try_acquire():
        return web.json_response(
            {"error": {"message": "Slow down"}}, status=429, headers={"Retry-After": "1"}
        )
    prompt = body["messages"][-1]["content"]
    question = prompt.rpartition("What is ")[2].removesuffix("?")
    text = JUDGE_OUTPUT if body["model"] == "judge" else str(sum(map(int, question.split("+"))))
    if latency_ms := int(parameters["latency_ms"]):
        # Seeded, so that a question has the same latency for every command.
        latency_factor = random.Random(question).lognormvariate(0, float(parameters["sigma"]))
        await asyncio.sleep(latency_ms / 1000 * latency_factor)
    prompt_tokens = len(prompt) // 4
    completion = {"id": "reply", "object": "chat.completion", "created": 0, "model": body["model"]}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 3, "total_tokens": prompt_tokens + 3}
    if body.get("stream"):
        return await stream_completion(request, completion | {"object": "chat.completion.chunk"}, text, usage)
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return web.json_response(completion | {"choices": [choice], "usage": usage})


async def stream_completion(request: web.Request, chunk: dict, text: str, usage: dict) -> web.StreamResponse:
    """Send one event per character of `text`. Every event has the fields of `chunk`."""
    events = [{"choices": [{"index": 0, "delta": {"content": character}}]} for character in text]
    events += [
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        {"choices": [], "usage": usage},
    ]
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for event in events:
        await response.write(f"data: {json.dumps(chunk | event)}\n\n".encode())
    await response.write_eof(b"data: [DONE]\n\n")
    return response


if __name__ == "__main__":
    main()
