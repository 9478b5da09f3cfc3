"""Taking nodes that the file no longer names out of the cluster."""

from rabbitry.broker import tools
from rabbitry.operations import backup, gate, rejoin, replicas, sole_copies
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.survey import Survey
from rabbitry.plan.blueprint import Node
from rabbitry.progress import log


def remaining(deployment: Deployment, survey: Survey) -> list[Node]:
    """The departing nodes of which something is still there to remove."""
    return [
        node
        for node in deployment.blueprint.departing
        if node.name in survey.members or survey.seen[node.name].files
    ]


def members(deployment: Deployment, survey: Survey) -> list[Node]:
    return [node for node in deployment.blueprint.departing if node.name in survey.members]


def refusals(deployment: Deployment, survey: Survey) -> list[str]:
    leaving = members(deployment, survey)
    if leaving and not any(node.name in survey.members for node in deployment.nodes):
        return ["no present member would stay; add the new hosts first, then remove the old ones"]
    if not leaving or not any(not view.is_locked for view in survey.views.values()):
        return []  # asked again before a node leaves
    return sole_copies.refusals(deployment, leaving, survey)


def see_off(deployment: Deployment, survey: Survey) -> None:
    """Replicas move first, and are read back. Only then is a node forgotten."""
    leaving = members(deployment, survey)
    if not leaving:
        return
    backup.save(deployment, reason="scale-in")
    serving = [node for node in leaving if survey.is_serving(node)]
    log.info("moving replicas off %s", ", ".join(node.label for node in leaving))
    replicas.place(deployment, deployment.nodes, [node.name for node in leaving])
    for node in serving:
        gate.drain_unchecked(deployment, node)
    for node in leaving:
        if node in serving:
            sole_copies.move_off(deployment, node)
        else:
            sole_copies.require_none_at_risk(deployment, node, survey)
    # The dead go first: each of them counts against the majority that the next step needs.
    for node in sorted(leaving, key=lambda node: node in serving):
        host = deployment.host(node)
        if survey.seen[node.name].running:
            # With its VM still up, the metadata store can keep its majority down to one member.
            tools.call(host, "rabbitmqctl", "stop_app", seconds=deployment.patience)
        log.info("forgetting %s", node.label)
        rejoin.forget(deployment, node.name, through=deployment.nodes[0])
        if not survey.seen[node.name].unreachable:
            host.stop()
