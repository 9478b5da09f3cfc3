"""Making the started nodes one whole cluster."""

from rabbitry.concurrency import in_parallel
from rabbitry.operations import balancing, departure, gate, install, replicas, upgrade
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.readiness import await_nodes
from rabbitry.operations.survey import Survey
from rabbitry.plan.records import FORMATION, Formation
from rabbitry.progress import log


def settle(deployment: Deployment) -> None:
    nodes = deployment.nodes
    log.info("waiting for %s", ", ".join(node.label for node in nodes))
    await_nodes(deployment, nodes)
    survey = Survey.take(deployment)
    for node in nodes:
        if node.name in survey.drained - survey.held:
            gate.revive(deployment, node)
    departure.see_off(deployment, survey)
    if survey.was_formed:
        replicas.place(deployment, nodes)
    if survey.was_formed or deployment.spec.khepri:
        upgrade.enable_feature_flags(deployment)
    for node in nodes:
        # A node comes back from a restart in service.
        if node.name in survey.held - survey.drained:
            gate.drain(deployment, node, Survey.take(deployment))
    if survey.was_formed and len(nodes) > 1:
        replicas.rebalance(deployment)
    files = {FORMATION: _wanted_formation(deployment).model_dump_json()}
    in_parallel(lambda node: deployment.host(node).write_files(files), nodes)
    balancing.settle(deployment)
    install.remove_hosts(deployment, deployment.blueprint.departing)
    log.info("the cluster is whole: RabbitMQ %s", deployment.blueprint.version)


def _wanted_formation(deployment: Deployment) -> Formation:
    return Formation(
        version=deployment.blueprint.placement.version,
        members=sorted(node.name for node in deployment.nodes),
        feature_flags=deployment.spec.feature_flags,
        khepri=deployment.spec.khepri,
    )


def is_settled(deployment: Deployment, survey: Survey) -> bool:
    wanted = _wanted_formation(deployment)
    members = frozenset(wanted.members)
    views = [survey.views.get(name) for name in members - survey.drained]
    return (
        all(view and view.members == view.running == members for view in views)
        and all(Formation.among(survey.seen[name].files) == wanted for name in members)
        and survey.drained & members == survey.held & members
        and not departure.remaining(deployment, survey)
    )
