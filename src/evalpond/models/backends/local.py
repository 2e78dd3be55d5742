"""The backend for `local:` chat models, which mistralrs runs in this process. Each model is loaded once."""

import asyncio
import json
import os
import threading
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

from evalpond.core.callables import run_in_daemon_thread
from evalpond.core.errors import BadInput, ErrorKind, describe_exception, format_suggestion
from evalpond.core.serialization import encode_json
from evalpond.core.settings import ConfigError
from evalpond.core.types import Message, Output, Usage
from evalpond.models.config import ModelConfig
from evalpond.models.pricing import Price
from evalpond.transport.http import AttemptError, PreparedRequest
from evalpond.transport.limiter import EndpointLimiter
from evalpond.transport.limits.quota import RateLimits
from evalpond.transport.session import CallSession

# A small model can repeat itself until its context is full, which takes many minutes on a CPU.
DEFAULT_MAX_TOKENS = 1024

_MODEL_FILE_PATTERNS = ["*.json", "*.safetensors", "*.jinja", "*.model", "*.txt"]
_HOSTED_ONLY_FIELDS = {"base_url", "api_key_env", "tools", "answer_schema", "stream"}
# The allowed keys of `extra_body`. mistralrs also has options that enable web search, code execution and
# a shell.
_SAMPLING_OPTIONS = ("top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty")

_engine_load_lock = threading.Lock()


class LocalBackend:
    """A `ModelBackend` for a model directory, or for a model on the Hugging Face Hub."""

    def __init__(self, model: ModelConfig, base_directory: Path) -> None:
        _validate_options(model)
        if not (find_spec("mistralrs") and find_spec("huggingface_hub")):
            raise BadInput(
                f"{model.model} needs the `local` extra. In evalpond's checkout, run: pip install '.[local]'"
            )
        path = base_directory / Path(model.name).expanduser()
        if model.name.startswith((".", "/", "~")) and not path.is_dir():
            raise ConfigError(f"there is no directory {path}. Check the path.", ("model",))
        self._model = model
        self._source = path.resolve() if path.is_dir() else model.name
        self._engine: MistralRsEngine | None = None
        self.default_max_tokens: int | None = DEFAULT_MAX_TOKENS
        self.explicit_price: Price | None = model.price or Price(input=0, output=0)
        self.price_provider_id: str | None = None

    def describe(self) -> dict[str, Any]:
        return {"max_tokens": self._model.max_tokens or DEFAULT_MAX_TOKENS}

    def get_limiter(self, session: CallSession) -> EndpointLimiter:
        limiter = session.get_limiter(self._source, RateLimits(is_adaptive=False))
        limiter.restrict_concurrency(1)
        return limiter

    async def prepare(self, session: CallSession) -> None:
        await self._get_engine()

    def build_request(self, messages: list[Message], max_tokens: int | None) -> PreparedRequest:
        options = {
            "messages": [
                {"role": message["role"], "content": message.get("content")} for message in messages
            ],
            "max_tokens": max_tokens,
            "temperature": self._model.temperature,
            "reasoning_effort": self._model.reasoning_effort,
            **self._model.extra_body,
        }
        body = encode_json({name: value for name, value in options.items() if value is not None})
        return PreparedRequest(f"local:{self._source}", body, self._model.name, max_tokens)

    async def send_request(self, request: PreparedRequest, session: CallSession) -> Output:
        options = json.loads(request.body)
        if not all(isinstance(message["content"], str) for message in options["messages"]):
            raise AttemptError(
                ErrorKind.BAD_REQUEST, "a local model takes text messages only", is_retryable=False
            )
        engine = await self._get_engine()
        await run_in_daemon_thread(engine.wait_until_idle)  # A call that timed out may still be generating.
        try:
            async with asyncio.timeout(self._model.timeout):
                response, latency_ms = await run_in_daemon_thread(engine.generate, options)
        except TimeoutError:
            message = f"no response within {self._model.timeout:g} s"
            raise AttemptError(ErrorKind.TIMEOUT, message, is_retryable=False) from None
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # A Rust panic is not an `Exception`.
            is_bad_request = isinstance(error, ValueError | TypeError)
            error_kind = ErrorKind.BAD_REQUEST if is_bad_request else ErrorKind.SERVER
            raise AttemptError(error_kind, describe_exception(error), is_retryable=False) from None
        return _parse_response(response, latency_ms)

    async def _get_engine(self) -> MistralRsEngine:
        self._engine = self._engine or await run_in_daemon_thread(load_engine, self._source)
        return self._engine


class MistralRsEngine:
    """A loaded model, which runs one request at a time."""

    def __init__(self, model_directory: Path) -> None:
        os.environ.setdefault("RUST_LOG", "off")  # mistralrs logs to stdout, which is reserved for results.
        import mistralrs

        if not _has_model_files(model_directory):
            raise BadInput(
                f"{model_directory} has no config.json with safetensors weights. Name a model that has both."
            )
        try:
            weights = mistralrs.Which.Plain(model_id=str(model_directory), dtype=mistralrs.ModelDType.F32)
            self._runner = mistralrs.Runner(which=weights)
        except BaseException as error:  # A Rust panic is not an `Exception`.
            raise BadInput(
                f"cannot load {model_directory}: {describe_exception(error)}. Try another model."
            ) from None
        self._lock = threading.Lock()

    def wait_until_idle(self) -> None:
        with self._lock:
            pass

    def generate(self, options: dict[str, Any]) -> tuple[Any, float]:
        """Return the chat completion, and its latency in milliseconds without the wait for the lock."""
        from mistralrs import ChatCompletionRequest

        request = ChatCompletionRequest(model="default", **options)
        with self._lock:
            start_time = perf_counter()
            response = self._runner.send_chat_completion_request(request)
            return response, (perf_counter() - start_time) * 1000


def load_engine(source: Path | str) -> MistralRsEngine:
    """Return the shared engine for `source`: a model directory, or a name on the Hugging Face Hub."""
    with _engine_load_lock:
        return _get_cached_engine(source if isinstance(source, Path) else _download_model(source))


_get_cached_engine = cache(MistralRsEngine)


@cache
def _download_model(model_name: str) -> Path:
    """Return the model's directory in the Hub's cache. The network is used only if files are missing."""
    from huggingface_hub import snapshot_download

    def download_snapshot(*, local_files_only: bool) -> Path:
        directory = snapshot_download(
            model_name,
            allow_patterns=_MODEL_FILE_PATTERNS,
            ignore_patterns=["*/*"],
            local_files_only=local_files_only,
        )
        return Path(directory).resolve()

    with suppress(OSError, ValueError):
        cached_directory = download_snapshot(local_files_only=True)
        if _has_model_files(cached_directory):
            return cached_directory
    try:
        return download_snapshot(local_files_only=False)
    except Exception as error:
        raise BadInput(
            f"{model_name!r} is not a directory, and cannot be downloaded ({type(error).__name__}). "
            "Check the name on Hugging Face, your connection, and HF_TOKEN for a gated model."
        ) from None


def _has_model_files(directory: Path) -> bool:
    return (directory / "config.json").is_file() and any(directory.glob("*.safetensors"))


def _validate_options(model: ModelConfig) -> None:
    """Raise `ConfigError` for an option that a local model does not support."""
    for key, value in model.model_dump(by_alias=True, include=_HOSTED_ONLY_FIELDS).items():
        if value:
            raise ConfigError(f"a local model takes no {key!r}. For a server, write 'openai:NAME'.", (key,))
    for key in model.extra_body:
        if key not in _SAMPLING_OPTIONS:
            hint = format_suggestion(key, _SAMPLING_OPTIONS)
            raise ConfigError(f"a local model takes no {key!r}. {hint}", ("extra_body", key))


def _parse_response(response: Any, latency_ms: float) -> Output:
    choice = response.choices[0]
    return Output(
        text=choice.message.content or "",
        reasoning=choice.message.reasoning_content,
        status="truncated" if choice.finish_reason == "length" else "ok",
        usage=Usage(response.usage.prompt_tokens, response.usage.completion_tokens),
        latency_ms=latency_ms,
        metadata={"finish_reason": choice.finish_reason},
    )
