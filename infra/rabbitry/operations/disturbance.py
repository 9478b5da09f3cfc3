"""What clients will notice of a restart, said beforehand."""

from collections.abc import Sequence

from rabbitry.operations.deployment import Deployment
from rabbitry.operations.gate import SMALLEST_CLUSTER_WITHOUT_DOWNTIME
from rabbitry.operations.survey import Survey
from rabbitry.plan.blueprint import Node
from rabbitry.progress import some_of


def of_restarting(deployment: Deployment, nodes: Sequence[Node], survey: Survey) -> list[str]:
    if len(survey.members) < SMALLEST_CLUSTER_WITHOUT_DOWNTIME:
        return ["! with fewer than three nodes, a restart means downtime"]
    if not survey.is_readable:
        return []
    columns = "vhost,name,type,node,exclusive,effective_policy_definition"
    away: dict[str, list[str]] = {node.name: [] for node in nodes}
    for queue in deployment.api().get("queues", disable_stats="true", columns=columns):
        is_mirrored = "ha-mode" in (queue.get("effective_policy_definition") or ())
        if queue["type"] == "classic" and not (is_mirrored or queue.get("exclusive")):
            away.get(queue.get("node"), []).append(f"{queue['vhost']}/{queue['name']}")
    return [
        f"! away while {node.label} restarts, being unreplicated: {some_of(away[node.name])}"
        for node in nodes
        if away[node.name]
    ]
