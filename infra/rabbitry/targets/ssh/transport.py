"""Where paramiko's transport needs help."""

import socket
import threading
from typing import Any, cast

import paramiko
from paramiko.common import cMSG_CHANNEL_CLOSE


class PromptSocket(socket.socket):
    def recv(self, size: int, flags: int = 0) -> bytes:
        data = super().recv(size, flags)
        # Until a session starts, and so always on a jump host, sshd holds small packets back
        # for an ACK. A delayed one costs 40 ms each time.
        self.tune("TCP_QUICKACK", 1)
        return data

    def tune(self, option: str, value: int) -> None:
        if hasattr(socket, option):
            self.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


class _Outbox:
    """Stands in for the transport of one channel, and sends nothing after the channel's close.

    paramiko lets data that one thread is about to send be overtaken by the close that another
    sends. sshd then drops the whole connection, or hands the data to the next channel.
    """

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._lock = threading.RLock()
        self._is_closed = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _send_user_message(self, message: paramiko.Message) -> None:
        with self._lock:
            if not self._is_closed:
                self._is_closed = message.asbytes().startswith(cMSG_CHANNEL_CLOSE)
                self._transport._send_user_message(message)


class Transport(paramiko.Transport):
    host_key_algorithms: tuple[str, ...] = ()

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return self.host_key_algorithms or tuple(super().preferred_keys)

    def open_channel(self, *arguments: Any, **options: Any) -> paramiko.Channel:
        channel = super().open_channel(*arguments, **options)
        channel.transport = cast(paramiko.Transport, _Outbox(self))
        return channel
