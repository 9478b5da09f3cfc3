"""Unreplicated queues on a node that is about to lose its data."""

from collections.abc import Sequence
from dataclasses import dataclass

from rabbitry.broker import tools
from rabbitry.errors import RabbitryError
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.survey import Survey
from rabbitry.plan.blueprint import Node
from rabbitry.progress import some_of


@dataclass(frozen=True)
class SoleCopy:
    vhost: str
    name: str
    node: str
    messages: int | None
    """None when they cannot be counted."""

    def __str__(self) -> str:
        return f"{self.vhost}/{self.name}"


def on(deployment: Deployment, nodes: Sequence[Node]) -> list[SoleCopy]:
    host = deployment.host(deployment.answering_node())
    rows = tools.evaluate(host, "sole_copies", {"nodes": [node.name for node in nodes]})
    return [SoleCopy(**row) for row in rows]


def refusals(deployment: Deployment, nodes: Sequence[Node], survey: Survey) -> list[str]:
    """A node whose data is gone already has nothing left to refuse for."""
    holders = [n for n in nodes if n.name in survey.members and survey.seen[n.name].has_data]
    if not holders:
        return []
    labels = {node.name: node.label for node in holders}
    return [
        f"{labels[copy.node]} has the only copy of {copy}, which "
        + (f"holds {copy.messages} messages" if copy.messages else "cannot be counted")
        + ". Empty it, make it a quorum queue, or name it in allow_data_loss"
        for copy in on(deployment, holders)
        if copy.messages != 0 and str(copy) not in deployment.spec.allow_data_loss
    ]


def require_none_at_risk(deployment: Deployment, node: Node, survey: Survey) -> None:
    if reasons := refusals(deployment, [node], survey):
        raise RabbitryError("\n".join(reasons))


def move_off(deployment: Deployment, node: Node, survey: Survey) -> None:
    """Make the empty ones anew on other nodes. The node is drained, so it gets none back."""
    require_none_at_risk(deployment, node, survey)
    for copy in on(deployment, [node]):
        if copy.messages == 0:
            raise NotImplementedError(some_of([str(copy)]))
