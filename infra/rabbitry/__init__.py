"""Self-hosted RabbitMQ clusters from one file, provisioned with Pulumi."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rabbitry.resources.cluster import Cluster
    from rabbitry.spec.cluster import ClusterSpec

__all__ = ["Cluster", "ClusterSpec"]

# Loaded on first use, so that the command line starts without Pulumi's SDK.
_HOMES = {"Cluster": "rabbitry.resources.cluster", "ClusterSpec": "rabbitry.spec.cluster"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'rabbitry' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
