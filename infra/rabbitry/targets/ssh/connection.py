"""One SSH connection to each host for the whole process, opened again when it has dropped."""

import logging
import select
import socket
import subprocess
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import paramiko
from paramiko.common import OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED, OPEN_FAILED_CONNECT_FAILED

from rabbitry.broker.tools import Completed
from rabbitry.errors import RabbitryError
from rabbitry.targets.ssh import host_keys
from rabbitry.targets.ssh.failures import Denied, Impostor, NoAnswer, SshError
from rabbitry.targets.ssh.login import log_in
from rabbitry.targets.ssh.route import Route
from rabbitry.targets.ssh.transport import PromptSocket, Transport

CHUNK = 1 << 16
_WINDOW = 1 << 24
_SECONDS_FOR_A_FREE_SESSION = 300
_ANSWER_SECONDS = 30
_KEEPALIVE_SECONDS = 10
_LONGEST_MEMORY_OF_SILENCE = 60
_FASTEST_CIPHERS = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")
_BROKEN = (paramiko.SSHException, OSError, EOFError)

# paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class PortClosed(RabbitryError):
    """The host could not connect onwards."""


class Connection:
    """Safe to share between threads."""

    def __init__(self, route: Route) -> None:
        self.route = route
        # Not shared with other hosts: a jump host's sshd stands still while it looks up a name.
        self._jump = Connection(route.via) if route.via else None
        self._lock = threading.Lock()
        self._transport: paramiko.Transport | None = None
        self._silence: tuple[float, str] = (0, "")

    def run(
        self, command: str, stdin: Iterable[bytes] = (), seconds: float | None = None
    ) -> Completed:
        deadline = time.monotonic() + seconds if seconds else None
        with self._session() as channel:
            try:
                channel.exec_command(command)
                channel.settimeout(seconds)
                # A command that fails early reads no more, and its complaint is what counts.
                with suppress(OSError):
                    for chunk in stdin:
                        channel.sendall(chunk)
                    channel.shutdown_write()
                done = _outcome(channel, deadline)
            except TimeoutError:
                raise NoAnswer(f"{self.route} did not finish within {seconds:.0f} s") from None
            except _BROKEN:
                done = Completed(-1, "", "")
        if done.status == -1:
            raise NoAnswer(f"the connection to {self.route} was lost in the middle of a step")
        return done

    def connect_onwards(self, host: str, port: int, seconds: float) -> paramiko.Channel:
        """A TCP connection from this host."""
        try:
            return self._channel("direct-tcpip", (host, port), seconds)
        except TimeoutError:
            raise PortClosed("timed out") from None
        except paramiko.ChannelException as error:
            if error.code != OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
                raise PortClosed("the connection failed") from None
        raise Denied(f"sshd on {self.route.hostname} forbids forwarding (AllowTcpForwarding)")

    def close(self) -> None:
        """The next use connects anew."""
        with self._lock:
            self._silence = (0, "")
            if self._transport:
                self._transport.close()
            if self._jump:
                self._jump.close()

    def _session(self) -> paramiko.Channel:
        deadline = time.monotonic() + _SECONDS_FOR_A_FREE_SESSION
        while time.monotonic() < deadline:
            try:
                return self._channel("session", None, _ANSWER_SECONDS)
            except paramiko.ChannelException:
                time.sleep(0.05)  # sshd allows only MaxSessions at a time
            except TimeoutError:
                self.close()
                raise NoAnswer(f"{self.route} does not answer any more") from None
        raise Denied(f"sshd on {self.route.hostname} gives {self.route.user} no session")

    def _channel(
        self, kind: str, address: tuple[str, int] | None, seconds: float
    ) -> paramiko.Channel:
        """Raises ChannelException when the host says no, and TimeoutError when it is silent."""
        # A connection that has died unnoticed fails here, before anything ran on it.
        for _ in range(2):
            transport, started = self._open_transport(), time.monotonic()
            try:
                return transport.open_channel(kind, address, ("127.0.0.1", 0), timeout=seconds)
            except _BROKEN as error:
                if not transport.is_active() or not isinstance(error, paramiko.SSHException):
                    transport.close()
                elif time.monotonic() - started > seconds:
                    raise TimeoutError from None
                else:
                    # paramiko keeps only the last reason when several threads are refused.
                    code = getattr(error, "code", OPEN_FAILED_CONNECT_FAILED)
                    raise paramiko.ChannelException(code, "refused") from None
        raise NoAnswer(f"{self.route} hangs up")

    def _open_transport(self) -> paramiko.Transport:
        with self._lock:
            if self._transport and self._transport.is_active():
                return self._transport
            started = time.monotonic()
            until, reason = self._silence
            if started < until:
                raise NoAnswer(reason)
            try:
                self._transport = _connect(self.route, self._jump)
            except NoAnswer as error:
                # Each look at a cluster would otherwise wait anew for a host that is gone.
                now = time.monotonic()
                pause = min(3 * (now - started), _LONGEST_MEMORY_OF_SILENCE)
                self._silence = (now + pause, str(error))
                raise
            return self._transport


_connections: dict[Route, Connection] = {}


def connection_to(route: Route) -> Connection:
    return _connections.setdefault(route, Connection(route))


def _connect(route: Route, jump: Connection | None) -> paramiko.Transport:
    transport = Transport(_dial(route, jump), default_window_size=_WINDOW)
    transport.banner_timeout = transport.handshake_timeout = _ANSWER_SECONDS
    options = transport.get_security_options()
    options.ciphers = sorted(options.ciphers, key=lambda name: name not in _FASTEST_CIPHERS)
    try:
        transport.host_key_algorithms = host_keys.algorithms(route.trust, transport.preferred_keys)
        transport.start_client(timeout=_ANSWER_SECONDS)
        host_keys.verify(route, transport.get_remote_server_key())
        log_in(transport, route)
    except SshError:
        transport.close()
        raise
    except _BROKEN as error:
        transport.close()
        raise NoAnswer(f"no SSH server answers at {route}: {error or 'it hung up'}") from None
    transport.set_keepalive(_KEEPALIVE_SECONDS)
    return transport


def _dial(route: Route, jump: Connection | None) -> Any:
    if jump:
        try:
            return jump.connect_onwards(route.hostname, route.port, route.connect_seconds)
        except PortClosed as error:
            raise NoAnswer(f"cannot reach {route} from {jump.route.hostname}: {error}") from None
        except Impostor as error:
            raise Denied(str(error)) from None
    if route.proxy_command:
        near, far = socket.socketpair()
        with far:
            end, quiet = far.fileno(), subprocess.DEVNULL
            subprocess.Popen(route.proxy_command, shell=True, stdin=end, stdout=end, stderr=quiet)
        return near
    try:
        plain = socket.create_connection((route.hostname, route.port), route.connect_seconds)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise NoAnswer(f"cannot reach {route}: {cause}") from None
    tuned = PromptSocket(fileno=plain.detach())
    tuned.tune("TCP_NODELAY", 1)
    tuned.tune("TCP_USER_TIMEOUT", 2 * _ANSWER_SECONDS * 1000)
    return tuned


def _outcome(channel: paramiko.Channel, deadline: float | None) -> Completed:
    """Both streams are read as they come, since they share one window."""
    stdout, stderr = bytearray(), bytearray()
    arrivals = select.poll()
    arrivals.register(channel, select.POLLIN)
    while True:
        has_ended = channel.eof_received or channel.closed
        while channel.recv_ready():
            stdout += channel.recv(CHUNK)
        while channel.recv_stderr_ready():
            stderr += channel.recv_stderr(CHUNK)
        if has_ended:
            break
        if deadline and time.monotonic() > deadline:
            raise TimeoutError
        arrivals.poll(500)
    status = channel.recv_exit_status()
    return Completed(status, stdout.decode(errors="replace"), stderr.decode(errors="replace"))
