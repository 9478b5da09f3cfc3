"""Unreplicated queues on a node that is about to lose its data."""

import itertools
from collections.abc import Sequence

from rabbitry.errors import RabbitryError
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.survey import Survey
from rabbitry.operations.topology import queues
from rabbitry.plan.blueprint import Node
from rabbitry.plan.topology import Key
from rabbitry.plan.topology.hazards import Contents, is_named
from rabbitry.progress import log


def _to_keep(deployment: Deployment, nodes: Sequence[Node]) -> dict[Key, Node]:
    by_name, allowed = {node.name: node for node in nodes}, deployment.spec.allow_data_loss
    rows = queues.run(deployment, "sole_copies", list(by_name)) if nodes else []
    found = {Key("queue", vhost, name): by_name[node] for vhost, name, node in rows}
    return {key: n for key, n in found.items() if not any(is_named(key, text) for text in allowed)}


def refusals(deployment: Deployment, nodes: Sequence[Node], survey: Survey) -> list[str]:
    """A node whose data is gone already has nothing left to refuse for."""
    holders = [n for n in nodes if n.name in survey.members and survey.seen[n.name].has_data]
    homes = _to_keep(deployment, holders)
    counted = queues.count(deployment, [k for k, n in homes.items() if survey.is_serving(n)])
    return [
        f"{node.label} has the only copy of {key.path}, which {contents}. "
        "Empty it, make it a quorum queue, or name it in allow_data_loss"
        for key, node in homes.items()
        if (contents := counted.get(key, Contents(None, 0, None))).is_used
    ]


def require_none_at_risk(deployment: Deployment, node: Node, survey: Survey) -> None:
    if reasons := refusals(deployment, [node], survey):
        raise RabbitryError("\n".join(reasons))


def move_off(deployment: Deployment, node: Node) -> None:
    """Make them anew on other nodes, with their bindings. Refuses if one is in use."""
    others = itertools.cycle(other for other in deployment.nodes if other != node)
    if homes := dict(zip(_to_keep(deployment, [node]), others, strict=False)):
        log.info("moving %d empty classic queues off %s", len(homes), node.label)
        queues.relocate(deployment, homes)
