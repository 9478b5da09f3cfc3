"""The work on all hosts at once, before and after the nodes' lives."""

from collections.abc import Sequence

from rabbitry.broker import schema
from rabbitry.concurrency import in_parallel
from rabbitry.errors import BadInput
from rabbitry.operations import backup, balancing, departure, drafting, expiry, upgrade
from rabbitry.operations import node as node_operations
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.survey import Survey
from rabbitry.plan.blueprint import Node
from rabbitry.plan.records import IDENTITY, Identity
from rabbitry.progress import log


def needs_full_stop(deployment: Deployment, survey: Survey) -> bool:
    return any(
        node_operations.needed_change(deployment, node, survey.seen[node.name]).needs_full_stop
        for node in deployment.nodes
        if survey.seen[node.name].running
    )


def stopped_leavers(deployment: Deployment, survey: Survey) -> list[Node]:
    """The others may need them for a majority, and their queues have to be counted."""
    leaving = departure.members(deployment, survey)
    return [n for n in leaving if survey.seen[n.name].has_data and not survey.seen[n.name].running]


def install(deployment: Deployment) -> None:
    blueprint = deployment.blueprint
    identity = Identity.of(blueprint).model_dump_json(indent=1)

    def install_host(node: Node) -> None:
        deployment.host(node).install()
        deployment.host(node).write_files({IDENTITY: identity})

    before = Survey.take(deployment)
    if upgrade.is_wanted(deployment, before) and before.is_readable:
        backup.save(deployment, reason="upgrade")
    deployment.target.prepare(blueprint)
    in_parallel(install_host, deployment.nodes)
    spec, first = blueprint.spec, deployment.nodes[0]
    if schema.needs_checking(spec) and deployment.target.toolbox(spec, blueprint) is None:
        files = drafting.sample_files(spec, blueprint.placement.version)
        if faults := schema.settings_faults(deployment.host(first), spec, files):
            raise BadInput(*faults)
    balancing.widen(deployment)
    expiry.renew(deployment, before)
    if needs_full_stop(deployment, before):
        log.info("stopping all nodes")
        # One by one, so that Mnesia knows which node was the last.
        for node in reversed(deployment.known_nodes):
            deployment.stop(node)
    for node in stopped_leavers(deployment, before):
        log.info("starting %s, so that it can hand over", node.label)
        deployment.host(node).start()


def remove_hosts(deployment: Deployment, nodes: Sequence[Node]) -> None:
    def remove(node: Node) -> None:
        host = deployment.host(node)
        owner = Identity.among(host.observe().files)
        # A host that left this cluster may have joined another since.
        if owner is None or owner.id == deployment.blueprint.id:
            host.remove()

    in_parallel(remove, nodes)


def uninstall(deployment: Deployment) -> None:
    blueprint = deployment.blueprint
    balancing.remove(deployment, [*blueprint.placement.balancers, *blueprint.departing_balancers])
    remove_hosts(deployment, deployment.known_nodes)
    deployment.target.sweep(deployment.blueprint)
