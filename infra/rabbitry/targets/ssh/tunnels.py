"""A host's ports on this machine's loopback, so that SSH is all the operator needs."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import paramiko

from rabbitry.errors import RabbitryError
from rabbitry.targets.ports import LOOPBACK
from rabbitry.targets.ssh.connection import CHUNK, Connection

_OPENING_SECONDS = 30
_entrances: dict[tuple[Connection, int], int] = {}
_lock = threading.Lock()


def entrance(connection: Connection, port: int) -> tuple[str, int]:
    """It lasts as long as the process. While the host or port is down, it hangs up at once."""
    with _lock:
        if (connection, port) not in _entrances:
            listener = socket.create_server((LOOPBACK, 0), backlog=128)
            _entrances[connection, port] = listener.getsockname()[1]
            _in_background(lambda: _serve(listener, connection, port))
        return LOOPBACK, _entrances[connection, port]


def _in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _serve(listener: socket.socket, connection: Connection, port: int) -> None:
    def hand_over(client: socket.socket) -> None:
        _in_background(lambda: _carry(client, connection, port))

    while True:
        hand_over(listener.accept()[0])


def _carry(client: socket.socket, connection: Connection, port: int) -> None:
    with client, suppress(RabbitryError, OSError, EOFError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection.connect_onwards(LOOPBACK, port, _OPENING_SECONDS) as channel:
            answers = _in_background(lambda: _copy(channel, client))
            _copy(client, channel)
        answers.join()


def _copy(
    source: socket.socket | paramiko.Channel, sink: socket.socket | paramiko.Channel
) -> None:
    with suppress(OSError, EOFError, paramiko.SSHException):
        while data := source.recv(CHUNK):
            sink.sendall(data)
    with suppress(OSError, EOFError, paramiko.SSHException):
        sink.shutdown(socket.SHUT_RDWR)
