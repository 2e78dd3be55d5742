"""Fixtures that build targets and call them without a run."""

import asyncio
import os
from pathlib import Path

import pytest

from evalpond.core.errors import CallAbortedError, CallError
from evalpond.core.types import Example
from evalpond.datasets.dataset import Dataset
from evalpond.models.prompt import Prompt
from evalpond.targets.factory import TargetBuildContext, build_target
from evalpond.transport import retry
from evalpond.transport.session import CallSession


@pytest.fixture(autouse=True)
def short_backoff_and_no_proxy(monkeypatch):
    monkeypatch.setattr(retry, "INITIAL_BACKOFF_SECONDS", 0.001)
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def make_target():
    def make_target(definition, prompt=None, dataset=None, is_judge=False):
        prompt = prompt and Prompt.parse(prompt, Path.cwd())
        dataset = dataset or Dataset.from_records([{"question": "hi"}])
        return build_target(definition, TargetBuildContext(Path.cwd(), prompt, dataset, is_judge))

    return make_target


@pytest.fixture
def make_model_target(make_target):
    def make_model_target(endpoint, **options):
        return make_target({"model": "openai:m", "base_url": endpoint.url, **options})

    return make_model_target


@pytest.fixture
def call_targets():
    """Return a function that calls each target on each question, concurrently and in one session.

    It returns the `Output`, `CallError` or `CallAbortedError` of each call.
    """

    async def get_output_or_error(target, question, session):
        example = question if isinstance(question, Example) else Example(inputs={"question": question})
        try:
            return await target.generate_output(example, session)
        except (CallError, CallAbortedError) as error:
            return error

    async def gather_calls(targets, questions, session):
        async with session, asyncio.timeout(120):
            for target in targets:
                await target.prepare(session)
            return await asyncio.gather(
                *(
                    get_output_or_error(target, question, session)
                    for target in targets
                    for question in questions
                )
            )

    def call_targets(targets, questions, session=None):
        targets = targets if isinstance(targets, list) else [targets]
        return asyncio.run(gather_calls(targets, list(questions), session or CallSession()))

    return call_targets


@pytest.fixture
def call_target(call_targets):
    return lambda target, question="hi", session=None: call_targets(target, [question], session)[0]
