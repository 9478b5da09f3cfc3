"""Letting a blank node into a cluster that exists, as a new member or in an old one's place."""

from rabbitry.broker import tools
from rabbitry.errors import RabbitryError
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.readiness import await_nodes
from rabbitry.operations.survey import Survey
from rabbitry.plan.blueprint import Node
from rabbitry.progress import log, some_of


def survivors(deployment: Deployment, survey: Survey) -> list[Node]:
    """The members that have their data."""
    return [
        node
        for node in deployment.known_nodes
        if node.name in survey.members and survey.seen[node.name].has_data
    ]


def lost_majority(deployment: Deployment, survey: Survey) -> str | None:
    kept = {node.name for node in survivors(deployment, survey)}
    if not survey.was_formed or 2 * len(kept) > len(survey.members):
        return None
    return (
        f"only {len(kept)} of {len(survey.members)} members have their data "
        f"({some_of(sorted(survey.members - kept))} blank or out of reach). Without a majority "
        "the cluster cannot be mended safely, and nothing was forced or wiped. Put the data "
        "back, or start anew with `rabbitry down` and `rabbitry up`"
    )


def make_way(deployment: Deployment, node: Node, survey: Survey) -> None:
    """Wait for the members, or two blank nodes could find only each other."""
    if reason := lost_majority(deployment, survey):
        raise RabbitryError(reason)
    members = [peer for peer in survivors(deployment, survey) if peer in deployment.nodes]
    members = members or survivors(deployment, survey)
    await_nodes(deployment, members)
    host = deployment.host(node)
    host.kill()
    if host.observe().has_data:
        return  # it was joining already
    if node.name in Survey.take(deployment).members:
        log.info("%s is blank; it is forgotten and joins anew", node.label)
        forget(deployment, node.name, through=members[0])
    host.clear_data()


def forget(deployment: Deployment, name: str, through: Node) -> None:
    """Take a stopped node out of the cluster, and out of each queue's members."""
    tools.call(deployment.host(through), "rabbitmqctl", "forget_cluster_node", name, seconds=3600)
