import socket

import pytest

from evalpond.core.summary import ExitCode
from evalpond.web.listener import create_listener
from support.cli import run_cli_subprocess


def test_accepted_connection_has_tcp_nodelay():
    with (
        create_listener(0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as connection,
    ):
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@pytest.mark.slow
def test_up_on_port_in_use_is_bad_input():
    with socket.create_server(("127.0.0.1", 0)) as other_listener:
        result = run_cli_subprocess("up", "--port", other_listener.getsockname()[1])
    assert result.exit_code == ExitCode.BAD_INPUT
    assert "Choose another with --port" in result.stderr
