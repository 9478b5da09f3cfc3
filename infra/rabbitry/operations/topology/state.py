"""Reading what a cluster holds, and comparing it with the blueprint."""

from rabbitry.errors import BadInput, nearest
from rabbitry.operations.deployment import Deployment
from rabbitry.plan.topology import Key, Topology, expand, exports, logins
from rabbitry.plan.topology.hazards import is_named


def wanted(deployment: Deployment) -> Topology:
    blueprint = deployment.blueprint
    return logins.with_logins(expand(blueprint.spec, blueprint.version), blueprint.secrets)


def live(deployment: Deployment) -> Topology:
    api = deployment.api()
    document = api.get("definitions", seconds=600)
    if not all("metadata" in vhost for vhost in document["vhosts"]):
        # Older brokers export a vhost's name alone.
        document["vhosts"] = api.get("vhosts", disable_stats="true")
    return exports.topology_of(document)


def find_queue(keys: list[Key], text: str) -> Key:
    """The queue that a user means by VHOST/QUEUE. Both names may hold slashes."""
    found = [key for key in keys if is_named(key, text)]
    if not found:
        raise BadInput(f"no queue {text}{nearest(text, [key.path for key in keys])}")
    if len(found) > 1:
        vhosts = " and ".join(key.vhost for key in found)
        raise BadInput(f"{text} names a queue in each of the vhosts {vhosts}")
    return found[0]
