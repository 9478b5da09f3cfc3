"""Advice on a cluster file that is valid but unwise."""

from rabbitry.errors import Fault
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.versions import Version


def warnings(spec: ClusterSpec, version: Version) -> list[Fault]:
    return []
