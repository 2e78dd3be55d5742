"""The public `Model` class: a model's options, and the methods that call it."""

import asyncio
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalpond.core.errors import BadInput
from evalpond.core.files import load_env_file
from evalpond.core.settings import to_config_error
from evalpond.core.types import Message, Output
from evalpond.models.client import ModelClient, submit_model_call
from evalpond.models.config import SUITE_DEFAULT, ModelConfig
from evalpond.models.messages import parse_messages
from evalpond.transport.session import usage_tracking_context


class Model(ModelConfig):
    """A hosted or local model, such as `Model("openai:NAME", max_tokens=200)`.

    Pass it to `evaluate` as a target or to a judge, or call `complete` in your own code.
    """

    def __init__(self, /, model: str, **options: Any) -> None:
        try:
            super().__init__(model=model, **options)
        except ValidationError as error:
            raise to_config_error(error) from None

    def complete(self, text_or_messages: str | list[Message]) -> Output:
        """Call the model, with rate limits and retries, and return its output and cost.

        Raises:
            BadInput: The messages are invalid, or the model's key or URL is not set.
            CallError: The call failed, after any retries.
            CallAbortedError: The enclosing run has stopped, or has stopped calling this endpoint.
        """
        return self._submit_call(text_or_messages, is_blocking=True).result()

    async def acomplete(self, text_or_messages: str | list[Message]) -> Output:
        """Call the model as `complete` does, without blocking the event loop."""
        return await asyncio.wrap_future(self._submit_call(text_or_messages, is_blocking=False))

    def _submit_call(self, text_or_messages: str | list[Message], *, is_blocking: bool) -> Future[Output]:
        if self.model == SUITE_DEFAULT:
            raise BadInput("suite-default needs an example to name the model. Write 'provider:model'.")
        if not usage_tracking_context.get():  # A run has already loaded the file.
            load_env_file()
        system_messages = [{"role": "system", "content": self.system}] if self.system else []
        messages = system_messages + parse_messages(text_or_messages)
        client = ModelClient(self, Path())
        return submit_model_call(partial(client.complete, messages), is_blocking=is_blocking)
