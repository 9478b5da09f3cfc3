"""What the rest of rabbitry asks about a spec's topology."""

from rabbitry.errors import Fault
from rabbitry.plan.topology import exports, policies, validation
from rabbitry.plan.topology.expansion import expand
from rabbitry.plan.topology.objects import Body, Key, Topology
from rabbitry.plan.topology.plugins import needed_plugins
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.spec.topology import Vhost
from rabbitry.spec.versions import Version

__all__ = [
    "Key",
    "Topology",
    "expand",
    "faults",
    "intended_policies",
    "needed_plugins",
    "notes",
    "plain_vhost",
]


def faults(spec: ClusterSpec, version: Version) -> list[Fault]:
    return validation.faults(spec, version, expand(spec, version))


def notes(spec: ClusterSpec, version: Version) -> list[Fault]:
    """What the definitions files hold that is left out."""
    return expand(spec, version).notes if spec.definitions else []


def intended_policies(spec: ClusterSpec, version: Version) -> dict[Key, Body]:
    """For each declared queue, the effective policy definition that the broker should report."""
    wanted = expand(spec, version)
    effective = policies.Effective(wanted)
    return {key: effective.definition(key, body["type"]) for key, body in wanted.of("queue")}


def plain_vhost(spec: ClusterSpec, version: Version, name: str) -> Body:
    """Definitions of a vhost with this cluster's defaults, open to rabbitry's login alone."""
    only = {"vhosts": {name: Vhost()}, "users": {}, "definitions": [], "global_parameters": {}}
    objects = expand(spec.model_copy(update=only), version).objects.items()
    return exports.document_of(
        (key, body)
        for key, body in objects
        if key.vhost == name and body.get("user") != spec.admin.username
    )
