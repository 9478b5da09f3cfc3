"""Rules about the broker's settings."""

from collections.abc import Iterator
from functools import cache

from rabbitry.plan.rules.findings import Finding, Hidden
from rabbitry.plan.rules.holdings import Holdings
from rabbitry.plan.topology.plugins import EXCHANGE_PLUGINS

_UPSTREAMS = ("federation-upstream", "federation-upstream-set")
_USED_BY_OBJECTS = {
    **{plugin: (exchange_type,) for exchange_type, plugin in EXCHANGE_PLUGINS.items()},
    "rabbitmq_sharding": ("x-modulus-hash", "shards-per-node"),
    "rabbitmq_event_exchange": ("amq.rabbitmq.event",),
    "rabbitmq_stream": ("stream",),
    "rabbitmq_federation": _UPSTREAMS,
    "rabbitmq_shovel": ("shovel",),
}
"""By exchange type, queue type, policy key, source of a binding or parameter component."""
_USED_BY_SETTINGS = {
    "rabbitmq_shovel": "shovels",
    "rabbitmq_auth_backend_ldap": "ldap",
    "rabbitmq_auth_backend_http": "http",
    "rabbitmq_auth_backend_cache": "cache",
    "rabbitmq_auth_backend_oauth2": "oauth",
    "rabbitmq_auth_mechanism_ssl": "EXTERNAL",
    "rabbitmq_trust_store": "trust_store",
    "rabbitmq_peer_discovery_aws": "peer_discovery_backend",
    "rabbitmq_peer_discovery_consul": "peer_discovery_backend",
    "rabbitmq_peer_discovery_etcd": "peer_discovery_backend",
    "rabbitmq_peer_discovery_k8s": "peer_discovery_backend",
}


def detailed_stats(holdings: Holdings) -> Iterator[Finding]:
    if holdings.stats == "detailed":
        yield Finding("setting", None, "stats")


def unused_plugin(holdings: Holdings) -> Iterator[Finding]:
    """Only the plugins whose use shows in objects or settings: any client may speak MQTT."""
    holdings.require("plugin")
    features = cache(lambda: _features(holdings))
    unseen = None
    for plugin in holdings.plugins:
        family = plugin.removesuffix("_management").removesuffix("_prometheus")
        needs, word = _USED_BY_OBJECTS.get(family), _USED_BY_SETTINGS.get(family)
        if not (needs or word) or (needs and not features().isdisjoint(needs)):
            continue
        if word and holdings.config is None:
            unseen = f"whether the config files use {plugin} cannot be seen"
        elif needs in (_UPSTREAMS, ("shovel",)) and "parameter" in holdings.hidden:
            unseen = holdings.hidden["parameter"]
        elif not word or word not in (holdings.config or ""):
            yield Finding("plugin", None, plugin.removeprefix("rabbitmq_"))
    if unseen:
        raise Hidden(unseen)


def _features(holdings: Holdings) -> set[str]:
    features: set[str] = set()
    for body in holdings.topology.objects.values():
        features.update(body.get("definition", ()))
        for field in ("type", "source", "component", "default_queue_type"):
            if field in body:
                features.add(body[field])
    return features
