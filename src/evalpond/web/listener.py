"""The web server's loopback socket. `evalpond up` binds it first, so this module does not import FastAPI."""

import os
import socket

from evalpond.core.errors import BadInput


def create_listener(port: int) -> socket.socket:
    """Listen on `port` of 127.0.0.1, or on a free port if it is 0.

    Raises:
        BadInput: The port cannot be bound.
    """
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise BadInput(f"port {port} cannot be used: {reason}. Choose another with --port.") from None
    # Accepted connections inherit this. Without it, a small response's body waits 40 ms for the headers' ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_listener_url(listener: socket.socket) -> str:
    return f"http://127.0.0.1:{listener.getsockname()[1]}"
