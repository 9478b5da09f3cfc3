"""The plugins that a topology's features need."""

from collections.abc import Iterator
from typing import Any

from rabbitry.spec.cluster import ClusterSpec

EXCHANGE_PLUGINS = {
    "x-consistent-hash": "rabbitmq_consistent_hash_exchange",
    "x-modulus-hash": "rabbitmq_sharding",
    "x-random": "rabbitmq_random_exchange",
    "x-recent-history": "rabbitmq_recent_history_exchange",
    "x-jms-topic": "rabbitmq_jms_topic_exchange",
}
_PLUGINS = EXCHANGE_PLUGINS | {
    "shovel": "rabbitmq_shovel",
    "federation-upstream": "rabbitmq_federation",
    "federation-upstream-set": "rabbitmq_federation",
    "shards-per-node": "rabbitmq_sharding",
    "amq.rabbitmq.event": "rabbitmq_event_exchange",
}
"""By exchange type, parameter component, policy key or source of a binding."""


def needed_plugins(spec: ClusterSpec) -> set[str]:
    """From the spec rather than its expansion, since every node's files ask for this."""
    return {_PLUGINS[feature] for feature in _features(spec) if feature in _PLUGINS}


def _features(spec: ClusterSpec) -> Iterator[str]:
    for vhost in spec.vhosts.values():
        yield from vhost.parameters
        yield from ["shovel"] if vhost.shovels else []
        yield from ["federation-upstream"] if vhost.federation else []
        for policy in vhost.policies.values():
            yield from policy.definition
        for exchange in vhost.exchanges.values():
            yield from (f"x-{exchange.type}", *exchange.bind)
            yield from ["shards-per-node"] if exchange.shards else []
            yield from ["federation-upstream"] if exchange.federate else []
        for queue in vhost.queues.values():
            yield from queue.bind
            yield from ["x-consistent-hash"] if queue.partitions else []
            yield from ["federation-upstream"] if queue.federate else []
    for source in spec.definitions:
        for section, field in (
            ("exchanges", "type"),
            ("parameters", "component"),
            ("bindings", "source"),
            ("policies", "definition"),
        ):
            for value in _values(source.content.get(section), field):
                yield from value if isinstance(value, dict) else [str(value)]


def _values(entries: Any, field: str) -> list[Any]:
    listed = entries if isinstance(entries, list) else []
    return [entry.get(field) for entry in listed if isinstance(entry, dict)]
