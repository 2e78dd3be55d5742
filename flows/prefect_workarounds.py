"""Code in `evalpond.flows` that depends on Prefect's internals.

tests/flows/test_prefect_workarounds.py fails when those internals change.
"""

import logging

from prefect.exceptions import FailedRun


def suppress_failed_state_traceback() -> None:
    """Stop Prefect from logging a traceback when a deployed flow returns a failed state.

    Prefect logs the state and its message, then raises it as `FailedRun` and logs that as an unexpected
    exception. A failed gate is an expected outcome, and no setting disables the second record.
    """
    logging.getLogger("prefect.flow_runs").addFilter(_should_log_record)


def _should_log_record(record: logging.LogRecord) -> bool:
    is_failed_state = record.exc_info and isinstance(record.exc_info[1], FailedRun)
    return not (is_failed_state and str(record.msg).startswith("Engine execution exited"))
