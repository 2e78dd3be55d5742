"""A thread that stops a flow run's process when its parent `evalpond up` is killed. Imports no Prefect."""

import os
import signal
import threading
import time

from evalpond.engine.execution.stop_signal import INTERRUPT_GRACE_SECONDS

SERVICE_PID_ENV_VAR = "EVALPOND_UP_PID"

_POLL_INTERVAL_SECONDS = 0.2
_SHUTDOWN_TIMEOUT_SECONDS = INTERRUPT_GRACE_SECONDS + 2


def start_parent_watchdog() -> None:
    """Stop this process, as a cancellation would, once the `evalpond up` that started it has exited.

    Do nothing in a process that `evalpond up` did not start.
    """
    if service_pid := os.environ.pop(SERVICE_PID_ENV_VAR, None):
        threading.Thread(target=_exit_with_parent, args=(int(service_pid),), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_POLL_INTERVAL_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
    # After this timeout the in-flight outputs are stored, and Prefect is only retrying its stopped server.
    time.sleep(_SHUTDOWN_TIMEOUT_SECONDS)
    os._exit(1)
