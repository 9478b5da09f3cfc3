"""The names, labels and paths of what a cluster has on the engine."""

import json
from collections.abc import Mapping
from pathlib import PurePosixPath

from rabbitry.plan import settings
from rabbitry.plan.blueprint import Blueprint, Node
from rabbitry.plan.node_files import ADVANCED, CONF, PLUGINS
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.docker import DockerSpec

BROKER_USER = "rabbitmq"
VOLUME = PurePosixPath("/var/lib/rabbitmq")
HOME = VOLUME / "rabbitry"
DATA = VOLUME / "mnesia"

# With these the engine itself answers for a stopped peer. Otherwise it asks outside, and where
# nothing answers there, every call that names the peer hangs for 20 s.
DNS_OPTIONS = ["ndots:1"]
DNS_SEARCH = ["."]

CLUSTER_LABEL = "rabbitry.cluster"
NAME_LABEL = "rabbitry.name"
NODE_LABEL = "rabbitry.node"
LAUNCH_LABEL = "rabbitry.launch"
OWNER_LABEL = "rabbitry.owner"
PORTS_LABEL = "rabbitry.ports"
MAKING_LABEL = "rabbitry.making"
"""A token that is new each time a container or network has to be made."""


def target_spec(spec: ClusterSpec) -> DockerSpec:
    assert isinstance(spec.target, DockerSpec)
    return spec.target


def network_name(spec: ClusterSpec, cluster_id: str) -> str:
    return f"{spec.name.lower().replace('_', '-')}-{cluster_id}"


def container_name(node: Node) -> str:
    """Also its host name, and the name of its volume."""
    return node.name.partition("@")[2]


def launch(spec: ClusterSpec, site: Mapping[str, str], node: Node) -> dict[str, str]:
    """All that differs between one making of a node's container and the next."""
    target = target_spec(spec)
    ports = sorted((inside, node.client_port(name)) for name, inside in node.ports.items())
    return {
        "image": site["image_id"],
        "network": site["network_making"],
        "ports": " ".join(f"{target.publish_on}:{outside}:{inside}" for inside, outside in ports),
        "memory": str(target.memory or ""),
        "cpus": str(target.cpus or ""),
        "open files": site["open_files"],
        "TLS": "on" if spec.active_tls else "",
    }


def cluster_labels(blueprint: Blueprint) -> dict[str, str]:
    return {CLUSTER_LABEL: blueprint.id, NAME_LABEL: blueprint.spec.name}


def node_labels(blueprint: Blueprint, node: Node) -> dict[str, str]:
    return cluster_labels(blueprint) | {NODE_LABEL: node.label}


def container_labels(blueprint: Blueprint, node: Node) -> dict[str, str]:
    return node_labels(blueprint, node) | {
        MAKING_LABEL: node.place["making"],
        LAUNCH_LABEL: json.dumps(launch(blueprint.spec, blueprint.placement.site, node)),
        OWNER_LABEL: blueprint.placement.site["owner"],
        # The engine lists no ports for a stopped container.
        PORTS_LABEL: " ".join(str(port) for port in sorted(node.published.values())),
    }


def variables(blueprint: Blueprint, node: Node) -> dict[str, str]:
    flags = settings.erlang_flags(blueprint, HOME)
    return {
        "RABBITMQ_NODENAME": node.name,
        "RABBITMQ_CONF_ENV_FILE": "/dev/null",
        "RABBITMQ_CONFIG_FILE": str(HOME / CONF),
        # In place of the image's conf.d, which overrides that file and lets guest in from afar.
        "RABBITMQ_CONFIG_FILES": str(HOME / "conf.d"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(HOME / ADVANCED),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(HOME / PLUGINS),
        "RABBITMQ_MNESIA_BASE": str(DATA),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": flags,
        "RABBITMQ_CTL_ERL_ARGS": flags,
        # The default binds the schedulers of all nodes to the same cores.
        "RABBITMQ_SCHEDULER_BIND_TYPE": "u",
        "ERL_CRASH_DUMP_SECONDS": "0",
    }
