"""The Prefect flows. Importing Prefect takes over a second, so `run_suite` is imported on first access."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalpond.flows.suite_flow import run_suite as run_suite

# Prefect's client sends usage analytics unless this variable is set. It has no equivalent setting.
os.environ.setdefault("DO_NOT_TRACK", "1")


def __getattr__(name: str) -> Any:
    if name != "run_suite":
        raise AttributeError(f"module 'evalpond.flows' has no attribute {name!r}")
    from evalpond.flows.suite_flow import run_suite

    return run_suite
