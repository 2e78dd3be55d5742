"""The entry point of the Prefect server process, which exits when its parent does, even by SIGKILL."""

import os
import signal
import sys
import threading
import time

import uvicorn
from filelock import FileLock

from evalpond.server.prefect_workarounds import create_server_app

_SHUTDOWN_TIMEOUT_SECONDS = 8


def serve_prefect(port: int, port_lock_path: str) -> None:
    """Serve Prefect on the loopback `port`, and hold the lock at `port_lock_path` until it has stopped."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with FileLock(port_lock_path):
        uvicorn.run(
            create_server_app(), host="127.0.0.1", port=port, log_level="warning", timeout_graceful_shutdown=2
        )


def _exit_with_parent() -> None:
    os.read(0, 1)  # Only the parent holds the write end of stdin, so this returns when the parent closes it.
    signal.raise_signal(signal.SIGTERM)
    time.sleep(_SHUTDOWN_TIMEOUT_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    serve_prefect(port=int(sys.argv[1]), port_lock_path=sys.argv[2])
