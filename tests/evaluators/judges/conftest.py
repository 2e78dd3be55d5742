import pytest

from evalpond.core.types import Output


class FakeJudgeModel:
    """A `ModelCaller` that returns or raises each of `responses` in order, and then repeats the last."""

    def __init__(self, *responses):
        self.responses = responses
        self.prompts = []

    async def __call__(self, model, messages):
        self.prompts.append(messages[-1]["content"])
        response = self.responses[min(len(self.prompts), len(self.responses)) - 1]
        if isinstance(response, Exception):
            raise response
        return Output(response) if isinstance(response, str) else response


@pytest.fixture
def make_model():
    return FakeJudgeModel
