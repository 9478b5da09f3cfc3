"""Keeping the replicas of quorum queues and streams on the right nodes."""

from collections.abc import Sequence

from rabbitry.broker import tools
from rabbitry.concurrency import wait_until_clear
from rabbitry.operations.deployment import Deployment
from rabbitry.plan.blueprint import Node
from rabbitry.progress import some_of


def place(deployment: Deployment, nodes: Sequence[Node], leaving: Sequence[str] = ()) -> None:
    """Grow onto `nodes`, then shrink off `leaving`. Done when each queue itself confirms it."""
    request = {
        "nodes": [node.name for node in nodes],
        "leaving": list(leaving),
        "replicas": min(deployment.blueprint.replicas, len(nodes)),
    }

    def unfinished() -> str | None:
        host = deployment.host(nodes[0])
        pending = tools.evaluate(host, "place_replicas", request, seconds=3600)
        queues = [f"{entry['queue']} ({entry['state']})" for entry in pending]
        return f"replicas are still moving: {some_of(queues)}" if queues else None

    wait_until_clear(unfinished, deployment.patience)


def rebalance(deployment: Deployment) -> None:
    deployment.api().post("rebalance/queues", {})
