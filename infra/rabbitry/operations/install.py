"""The work on all hosts at once, before and after the nodes' lives."""

from rabbitry.broker import schema
from rabbitry.concurrency import in_parallel
from rabbitry.errors import BadInput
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


def install(deployment: Deployment) -> None:
    blueprint = deployment.blueprint
    identity = Identity.of(blueprint).model_dump_json(indent=1)

    def install_host(node: Node) -> None:
        deployment.host(node).install()
        deployment.host(node).write_files({IDENTITY: identity})

    deployment.target.prepare(blueprint)
    in_parallel(install_host, deployment.nodes)
    spec, first = blueprint.spec, deployment.nodes[0]
    if schema.needs_checking(spec) and deployment.target.toolbox(spec, blueprint) is None:
        files = node_operations.wanted_files(deployment, first)
        if faults := schema.settings_faults(deployment.host(first), spec, files):
            raise BadInput(*faults)
    if needs_full_stop(deployment, Survey.take(deployment)):
        log.info("stopping all nodes")
        # One by one, so that Mnesia knows which node was the last.
        for node in reversed(deployment.known_nodes):
            deployment.host(node).stop()


def uninstall(deployment: Deployment) -> None:
    in_parallel(lambda node: deployment.host(node).remove(), deployment.known_nodes)
    deployment.target.sweep(deployment.blueprint)
