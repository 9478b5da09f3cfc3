"""What a node's rabbitmq.conf, advanced.config and plugin list should say."""

from pathlib import PurePosixPath
from typing import Any

from rabbitry.plan import tls_files, topology
from rabbitry.plan.blueprint import Blueprint, Node
from rabbitry.plan.listeners import LISTENERS, default_ports
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.names import OPERATOR_USERNAME

PEER_KEY = "cluster_formation.classic_config.nodes"
MEMORY_SHARE_KEY = "vm_memory_high_watermark.relative"
PARTITION_KEY = "cluster_partition_handling"

_MEMORY_SHARE_OF_HOST = 0.6
_DISK_FREE_LIMIT = 2 * 1000**3
# A blank node that gives up on its peers starts a cluster of its own, so it never gives up.
_DISCOVERY_ATTEMPTS = 100_000_000


def plugins(spec: ClusterSpec) -> list[str]:
    own = ["rabbitmq_management", *(["rabbitmq_prometheus"] if spec.metrics else [])]
    return sorted({*own, *spec.broker.plugins, *topology.needed_plugins(spec)})


def wanted_ports(spec: ClusterSpec) -> dict[str, int]:
    """The first node's preferred port for each listener that clients use."""
    usual = default_ports(plugins(spec), tls=spec.active_tls is not None)
    return usual | spec.ports.model_dump(exclude_none=True)


def erlang_flags(blueprint: Blueprint, home: PurePosixPath) -> str:
    """For the broker's VM and for the CLI tools alike."""
    if blueprint.secrets.certificates is None:
        return ""
    return f"-proto_dist inet_tls -ssl_dist_optfile {home / tls_files.DISTRIBUTION}"


def conf(blueprint: Blueprint, node: Node, home: PurePosixPath) -> dict[str, str]:
    spec, placement = blueprint.spec, blueprint.placement
    settings: dict[str, object] = {"cluster_name": spec.name}
    tls = tls_files.options(home) if blueprint.secrets.certificates else None
    for name, listener in LISTENERS.items():
        if name in node.ports:
            settings |= listener.conf(placement.bind_address, node.ports[name], tls)
    if tls and spec.active_tls:
        settings |= {f"ssl_options.{key}": path for key, path in tls.items()}
        settings["ssl_options.verify"] = "verify_peer"
        is_required = spec.active_tls.client_certificates == "required"
        settings["ssl_options.fail_if_no_peer_cert"] = str(is_required).lower()
    # Naming a default user also keeps the broker from making `guest`.
    settings["default_user"] = OPERATOR_USERNAME
    settings["default_pass"] = blueprint.secrets.operator_password
    if blueprint.version.has_anonymous_login:
        settings["anonymous_login_user"] = "none"
    settings |= _clustering(blueprint) | _limits(blueprint)
    settings["management.rates_mode"] = spec.stats
    if isinstance(spec.consumer_timeout, int):
        settings["consumer_timeout"] = spec.consumer_timeout
    settings |= placement.conf | spec.broker.conf
    return {key: str(value) for key, value in settings.items() if value is not None}


def _clustering(blueprint: Blueprint) -> dict[str, object]:
    settings: dict[str, object] = {
        "cluster_formation.peer_discovery_backend": "classic_config",
        "cluster_formation.discovery_retry_limit": (
            _DISCOVERY_ATTEMPTS if blueprint.version.has_seed_election else None
        ),
        "cluster_formation.discovery_retry_interval": 500,
        **{f"{PEER_KEY}.{n}": peer.name for n, peer in enumerate(blueprint.nodes, start=1)},
        "queue_leader_locator": "balanced",
    }
    if blueprint.version.has_mnesia:
        # A node on Khepri takes no notice, and an upgraded cluster may still be on Mnesia.
        settings[PARTITION_KEY] = "pause_minority" if len(blueprint.nodes) >= 3 else "ignore"
    return settings


def _limits(blueprint: Blueprint) -> dict[str, object]:
    broker = blueprint.spec.broker
    settings: dict[str, object] = {
        "max_message_size": broker.max_message_size,
        "connection_max": broker.max_connections,
        "channel_max": broker.max_channels,
    }
    if broker.memory_limit:
        settings["vm_memory_high_watermark.absolute"] = broker.memory_limit
    elif not any(key.startswith("vm_memory_high_watermark.") for key in broker.conf):
        share = _MEMORY_SHARE_OF_HOST / blueprint.placement.nodes_per_host
        settings[MEMORY_SHARE_KEY] = round(share, 3)
    if not any(key.startswith("disk_free_limit.") for key in broker.conf):
        chosen = broker.disk_free_limit
        settings["disk_free_limit.absolute"] = _DISK_FREE_LIMIT if chosen is None else chosen
    return settings


def advanced(spec: ClusterSpec) -> dict[str, dict[str, Any]]:
    rabbit: dict[str, Any] = {}
    if spec.consumer_timeout == "off":
        rabbit["consumer_timeout"] = None
    if spec.broker.prefetch:
        rabbit["default_consumer_prefetch"] = {"$tuple": [False, spec.broker.prefetch]}
    given = spec.broker.advanced
    applications = given | {"rabbit": rabbit | given.get("rabbit", {})}
    return {
        name: dict(sorted(keys.items())) for name, keys in sorted(applications.items()) if keys
    }
