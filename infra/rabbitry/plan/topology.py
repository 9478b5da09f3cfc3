"""What the rest of rabbitry asks about a spec's topology."""

from rabbitry.errors import Fault
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.versions import Version


def needed_plugins(spec: ClusterSpec) -> set[str]:
    return set()


def faults(spec: ClusterSpec, version: Version) -> list[Fault]:
    return []
