"""The backend for `local:` sentence-embedding models, which ONNX Runtime runs in this process."""

import json
import os
from functools import cache
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from time import perf_counter
from typing import Any

from evalpond.core.callables import run_in_daemon_thread
from evalpond.core.errors import BadInput, ErrorKind, describe_exception
from evalpond.core.serialization import encode_json
from evalpond.core.types import Message, Output, Usage
from evalpond.models.config import ModelConfig
from evalpond.models.formats.base import compute_cosine_similarities_json
from evalpond.models.pricing import Price
from evalpond.transport.http import AttemptError, PreparedRequest
from evalpond.transport.limiter import EndpointLimiter
from evalpond.transport.limits.quota import RateLimits
from evalpond.transport.session import CallSession

_WEIGHTS_FILE = "onnx/model.onnx"
_TOKENIZER_FILE = "tokenizer.json"
_MAX_CHUNK_TOKENS = 254
_MAX_TEXT_LENGTH = 100_000


class OnnxBackend:
    """A `ModelBackend` whose output is the cosine similarity of the first message to each later one."""

    def __init__(self, model: ModelConfig, base_directory: Path) -> None:
        if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
            raise BadInput(
                f"{model.model} needs the `embeddings` extra. "
                "In evalpond's checkout, run: pip install '.[embeddings]'"
            )
        path = base_directory / Path(model.name).expanduser()
        self._source = path.resolve() if path.is_dir() else model.name
        self.default_max_tokens: int | None = None
        self.explicit_price: Price | None = Price(input=0, output=0)
        self.price_provider_id: str | None = None

    def describe(self) -> dict[str, Any]:
        return {}

    def get_limiter(self, session: CallSession) -> EndpointLimiter:
        limiter = session.get_limiter(self._source, RateLimits(is_adaptive=False))
        limiter.restrict_concurrency(1)
        return limiter

    async def prepare(self, session: CallSession) -> None:
        await run_in_daemon_thread(_load_encoder, self._source)

    def build_request(self, messages: list[Message], max_tokens: int | None) -> PreparedRequest:
        texts = [message["content"] for message in messages]
        return PreparedRequest(f"local:{self._source}", encode_json(texts), str(self._source))

    async def send_request(self, request: PreparedRequest, session: CallSession) -> Output:
        return await run_in_daemon_thread(self._compute_similarities, json.loads(request.body))

    def _compute_similarities(self, texts: list[str]) -> Output:
        encoder = _load_encoder(self._source)
        start_time = perf_counter()
        try:
            vectors, token_counts = zip(*map(encoder.embed, texts), strict=True)
            similarities_json = compute_cosine_similarities_json(vectors)
        except ValueError as error:
            raise AttemptError(ErrorKind.BAD_REQUEST, str(error), is_retryable=False) from None
        latency_ms = (perf_counter() - start_time) * 1000
        return Output(similarities_json, usage=Usage(sum(token_counts), 0), latency_ms=latency_ms)


class _Encoder:
    """A model's tokenizer and inference session."""

    def __init__(self, model_directory: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        from onnxruntime import InferenceSession, SessionOptions
        from tokenizers import Tokenizer

        tokenizer_config = json.loads((model_directory / _TOKENIZER_FILE).read_bytes())
        tokenizer_config |= {"truncation": None, "padding": None}
        tokenizer: Any = Tokenizer.from_str(json.dumps(tokenizer_config))
        # transformers requires tokenizers<0.24, which has no `compile`, so both major versions are supported.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        tokenizer_model = tokenizer_config["model"]
        self._unknown_token_id = (
            tokenizer_model["unk_id"]
            if "unk_id" in tokenizer_model
            else tokenizer_model["vocab"].get(tokenizer_model.get("unk_token"))
        )
        options = SessionOptions()
        # Idle ONNX Runtime threads busy-wait, which would inflate the measured latency of other calls.
        options.intra_op_num_threads = 1
        self._session = InferenceSession(
            model_directory / _WEIGHTS_FILE, options, providers=["CPUExecutionProvider"]
        )
        self._input_names = [model_input.name for model_input in self._session.get_inputs()]

    def embed(self, text: str) -> tuple[list[float], int]:
        """Return the embedding of `text`, and its token count. A long text is embedded in chunks.

        The embedding is the sum of the token vectors, which has the same direction as their mean.

        Raises:
            ValueError: `text` is too long, has no tokens, or has too many unknown tokens.
        """
        if len(text) > _MAX_TEXT_LENGTH:
            raise ValueError(f"a text is over {_MAX_TEXT_LENGTH:,} characters. Use 'extract'.")
        start_token_id, *token_ids, end_token_id = self._tokenizer.encode(text).ids
        if not token_ids or token_ids.count(self._unknown_token_id) * 5 > len(token_ids):
            raise ValueError("over a fifth of a text is unknown to this model. Name a multilingual one.")
        embedding: Any = sum(
            self._compute_token_vectors([start_token_id, *chunk, end_token_id]).sum(axis=0)
            for chunk in batched(token_ids, _MAX_CHUNK_TOKENS, strict=False)
        )
        return embedding.tolist(), len(token_ids)

    def _compute_token_vectors(self, token_ids: list[int]) -> Any:
        inputs = {
            "input_ids": token_ids,
            "attention_mask": [1] * len(token_ids),
            "token_type_ids": [0] * len(token_ids),
        }
        return self._session.run(None, {name: [inputs[name]] for name in self._input_names})[0][0]


@cache
def _load_encoder(source: Path | str) -> _Encoder:
    """Return the shared encoder for `source`: a model directory, or a name on the Hugging Face Hub."""
    try:
        return _Encoder(source if isinstance(source, Path) else _download_model(source))
    except Exception as error:
        raise BadInput(
            f"cannot load {source}: {describe_exception(error):.300}. "
            f"Name a Hugging Face model or a directory that has {_WEIGHTS_FILE} and {_TOKENIZER_FILE}."
        ) from None


def _download_model(model_name: str) -> Path:
    """Return the model's directory. Cached files are not revalidated, so that a run needs no network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def download_file(file_name: str) -> Path:
        cached_path = try_to_load_from_cache(model_name, file_name)
        return Path(cached_path if isinstance(cached_path, str) else hf_hub_download(model_name, file_name))

    download_file(_WEIGHTS_FILE)
    return download_file(_TOKENIZER_FILE).parent
