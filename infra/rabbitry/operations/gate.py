"""Taking a serving node out of the cluster, only when the others can do without it."""

from rabbitry.broker import tools
from rabbitry.concurrency import wait_until_clear
from rabbitry.errors import RabbitryError
from rabbitry.operations import replicas
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.readiness import await_nodes
from rabbitry.operations.survey import Survey
from rabbitry.plan.blueprint import Node
from rabbitry.progress import log, some_of

SMALLEST_CLUSTER_WITHOUT_DOWNTIME = 3


def refusal_for_held(node: Node) -> str:
    return f"no other node can go while {node.label} is drained: `rabbitry revive {node.label}`"


def drain(deployment: Deployment, node: Node, survey: Survey) -> None:
    """Wait, bounded, until all other members are up and can carry every queue. Then drain."""
    members = [peer for peer in deployment.known_nodes if peer.name in survey.members]
    staying = [peer for peer in members if peer in deployment.nodes]
    for peer in staying:
        if peer != node and peer.name in survey.held:
            raise RabbitryError(refusal_for_held(peer))
    await_nodes(deployment, staying or [node])
    left_drained = Survey.take(deployment).drained if survey.drained else frozenset()
    for peer in staying:
        if peer != node and peer.name in left_drained:
            revive(deployment, peer)
    request = {"check": len(members) >= SMALLEST_CLUSTER_WITHOUT_DOWNTIME}

    def blockers() -> str | None:
        queues = tools.evaluate(deployment.host(node), "drain_if_safe", request)
        return f"without {node.label} these have no quorum: {some_of(queues)}" if queues else None

    if reason := blockers():
        log.info("waiting: %s", reason)
        if len(staying) >= SMALLEST_CLUSTER_WITHOUT_DOWNTIME:
            replicas.place(deployment, staying)
        wait_until_clear(blockers, deployment.patience)
    log.info("drained %s", node.label)


def drain_unchecked(deployment: Deployment, node: Node) -> None:
    """For a node that holds no replicas any more."""
    tools.evaluate(deployment.host(node), "drain_if_safe", {"check": False})


def revive(deployment: Deployment, node: Node) -> None:
    tools.call(deployment.host(node), "rabbitmq-upgrade", "revive")
    log.info("revived %s", node.label)
