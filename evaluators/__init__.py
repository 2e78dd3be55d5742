"""Evaluators and judges. Every built-in `type` is an attribute of this package, imported on first use."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalpond.evaluators.base import Evaluator


def __getattr__(name: str) -> Callable[..., Evaluator]:
    from evalpond.evaluators.factory import EVALUATOR_REGISTRY

    if name not in EVALUATOR_REGISTRY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return EVALUATOR_REGISTRY[name]


def __dir__() -> list[str]:
    from evalpond.evaluators.factory import EVALUATOR_REGISTRY

    return [*globals(), *EVALUATOR_REGISTRY]
