"""The ports that a node may listen on, and the rabbitmq.conf keys that set them."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Listener:
    port: int
    key: str
    plugins: tuple[str, ...] = ()
    """Any of these opens it. With none, it is always open."""
    is_http: bool = False

    def conf(self, address: str | None, port: int) -> dict[str, str]:
        if self.is_http:
            bound = {f"{self.key}.tcp.ip": address} if address else {}
            return bound | {f"{self.key}.tcp.port": str(port)}
        return {f"{self.key}.tcp.default": f"{address}:{port}" if address else str(port)}


LISTENERS = {
    "amqp": Listener(5672, "listeners"),
    "management": Listener(15672, "management", is_http=True),
    "prometheus": Listener(
        15692,
        "prometheus",
        ("rabbitmq_prometheus", "rabbitmq_shovel_prometheus", "rabbitmq_federation_prometheus"),
        is_http=True,
    ),
    "stream": Listener(
        5552, "stream.listeners", ("rabbitmq_stream", "rabbitmq_stream_management")
    ),
    "mqtt": Listener(
        1883,
        "mqtt.listeners",
        ("rabbitmq_mqtt", "rabbitmq_web_mqtt", "rabbitmq_web_mqtt_examples"),
    ),
    "stomp": Listener(
        61613,
        "stomp.listeners",
        ("rabbitmq_stomp", "rabbitmq_web_stomp", "rabbitmq_web_stomp_examples"),
    ),
    "web_mqtt": Listener(
        15675, "web_mqtt", ("rabbitmq_web_mqtt", "rabbitmq_web_mqtt_examples"), is_http=True
    ),
    "web_stomp": Listener(
        15674, "web_stomp", ("rabbitmq_web_stomp", "rabbitmq_web_stomp_examples"), is_http=True
    ),
}
DISTRIBUTION_PORT = 25672


def default_ports(plugins: Collection[str]) -> dict[str, int]:
    """The usual port of each listener that a node with these plugins opens for clients."""
    return {
        name: listener.port
        for name, listener in LISTENERS.items()
        if not listener.plugins or any(plugin in plugins for plugin in listener.plugins)
    }
