"""Seeing from outside how many nodes are away at once."""

import socket
import threading
from contextlib import contextmanager


def takes_connections(port):
    """The engine accepts connections for a dead broker too, so this waits for its greeting."""
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            connection.sendall(b"AMQP\x00\x00\x09\x01")
            return bool(connection.recv(1))
    except OSError:
        return False


@contextmanager
def absences(deployment):
    """Collects each set of nodes that took no connections at one moment."""
    ports = {node.label: node.client_port("amqp") for node in deployment.nodes}
    seen, done = set(), threading.Event()

    def away():
        return frozenset(label for label, port in ports.items() if not takes_connections(port))

    def watch():
        while not done.wait(0.2):
            # One look takes time, in which a node may return and the next one leave.
            if first := away():
                seen.add(first & away())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()
        seen.discard(frozenset())
