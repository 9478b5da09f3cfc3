"""AMQP connections. Import this module late: an unchanged `up` has no use for pika."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pika

from rabbitry.broker.management import Endpoint
from rabbitry.errors import RabbitryError

SECONDS = 60
"""For one answer. pika's own 10 are too few for a broker under load."""


def parameters(endpoint: Endpoint, vhost: str, purpose: str) -> pika.ConnectionParameters:
    """For a connection that the broker lists as `rabbitry <purpose>`."""
    return pika.ConnectionParameters(
        host=endpoint.host,
        port=endpoint.port,
        virtual_host=vhost,
        credentials=pika.PlainCredentials(endpoint.username, endpoint.password),
        client_properties={"connection_name": f"rabbitry {purpose}"},
        blocked_connection_timeout=SECONDS,
        stack_timeout=SECONDS,
    )


@contextmanager
def connect(endpoint: Endpoint, vhost: str, purpose: str) -> Iterator[pika.Connection]:
    connection = pika.Connection(parameters(endpoint, vhost, purpose), timeout=SECONDS)
    try:
        yield connection
    finally:
        connection.abort()


class Publisher:
    """A channel in confirm mode, for one thread."""

    def __init__(self, connection: pika.Connection) -> None:
        self.channel = connection.channel(SECONDS)
        self._changed = threading.Condition()
        self._sent = 0
        self._unconfirmed: set[int] = set()
        self._refused = 0
        self.channel.add_on_return_callback(self._on_return)
        self.channel.confirm_delivery(self._on_confirm, SECONDS)

    def send(
        self,
        exchange: str,
        routing_key: str,
        body: bytes,
        properties: pika.BasicProperties | None = None,
        *,
        mandatory: bool = True,
    ) -> None:
        """Persistent unless `properties` says otherwise. Does not wait."""
        with self._changed:
            self._sent += 1
            self._unconfirmed.add(self._sent)
        properties = properties or pika.BasicProperties(delivery_mode=2)
        self.channel.basic_publish(exchange, routing_key, body, properties, mandatory)

    def wait(self, seconds: float = SECONDS) -> int:
        """Until all is confirmed. Returns the nacks and returns since the last wait."""
        with self._changed:
            for _ in range(max(1, round(seconds * 20))):
                if self._changed.wait_for(lambda: not self._unconfirmed, 0.05):
                    refused, self._refused = self._refused, 0
                    return refused
                if self.channel.is_closed:
                    raise RabbitryError("the broker closed the channel before it confirmed")
        raise RabbitryError(f"the broker confirmed no publish within {seconds:.0f} s")

    def _on_return(self, *_: object) -> None:
        with self._changed:
            self._refused += 1

    def _on_confirm(self, frame: Any) -> None:
        method = frame.method
        with self._changed:
            settled = {method.delivery_tag} & self._unconfirmed
            if method.multiple:
                settled = {tag for tag in self._unconfirmed if tag <= method.delivery_tag}
            self._unconfirmed -= settled
            if isinstance(method, pika.spec.Basic.Nack):
                self._refused += len(settled)
            self._changed.notify_all()
