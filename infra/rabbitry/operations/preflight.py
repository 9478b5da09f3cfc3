"""Comparing a blueprint with the live cluster: which steps have work, and what is refused."""

from dataclasses import dataclass, field

from rabbitry.operations import (
    balancing,
    departure,
    disturbance,
    expiry,
    gate,
    install,
    membership,
    rejoin,
    topology,
    upgrade,
)
from rabbitry.operations import node as node_operations
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.survey import Survey
from rabbitry.plan.blueprint import Node
from rabbitry.plan.records import Identity
from rabbitry.progress import some_of

INSTALL, MEMBERSHIP, TOPOLOGY, SMOKE = "install", "membership", "topology", "smoke"


def node_step(index: int) -> str:
    return f"node{index + 1}"


@dataclass
class Assessment:
    steps: set[str] = field(default_factory=set)
    """Those that have work to do."""
    turns: list[int] = field(default_factory=list)
    """For each node, how early it must come in the chain."""
    changes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def assess(deployment: Deployment, survey: Survey) -> Assessment:
    """Changes nothing."""
    blueprint, nodes = deployment.blueprint, deployment.nodes
    found = Assessment(turns=[_turn(node, survey) for node in nodes])
    found.refusals = _refusals(deployment, survey)
    if found.refusals:
        return found
    identity = Identity.of(blueprint)
    seen = [survey.seen[node.name] for node in nodes]
    if not all(each.installed and Identity.among(each.files) == identity for each in seen):
        found.steps.add(INSTALL)
    for node in expiry.renewable(deployment, survey):
        found.changes.append(f"~ {node.label}: its certificate has expired, and is renewed")
        found.steps.add(INSTALL)
    _assess_nodes(deployment, survey, found)
    if install.stopped_leavers(deployment, survey):
        found.steps.add(INSTALL)
    for node in departure.remaining(deployment, survey):
        found.changes.append(f"- {node.label}: its replicas move, then it leaves")
    if lines := balancing.changes(deployment):
        found.changes += lines
        found.steps.add(MEMBERSHIP)
    if found.steps - {INSTALL} or not membership.is_settled(deployment, survey):
        found.steps |= {MEMBERSHIP, TOPOLOGY}
    if survey.is_readable or not survey.was_formed:
        review = topology.review(deployment, exists=survey.was_formed)
        found.changes += review.changes
        found.refusals += review.refusals
        if review.changes:
            found.steps.add(TOPOLOGY)
    else:
        found.changes.append("the topology is compared once the cluster answers")
    if found.steps:
        found.steps.add(SMOKE)
    return found


def _turn(node: Node, survey: Survey) -> int:
    """Nodes that are down come first, or the gates of the others would wait for them."""
    if survey.is_blank(node):
        return 1 if node.name in survey.members else 3
    return 2 if survey.is_serving(node) else 0


def _refusals(deployment: Deployment, survey: Survey) -> list[str]:
    refusals = deployment.target.refusals(deployment.blueprint, survey.seen)
    for node in deployment.nodes:
        seen = survey.seen[node.name]
        owner = Identity.among(seen.files)
        if seen.unreachable:
            refusals.append(f"{node.label}: {seen.unreachable}")
        elif owner and owner.id != deployment.blueprint.id:
            refusals.append(
                f"{node.label} belongs to the cluster {owner.name} of the stack {owner.stack}; "
                "if that stack's state is lost, run `rabbitry adopt`"
            )
    if refusals:
        return refusals
    if reason := rejoin.lost_majority(deployment, survey):
        return [reason]
    if upgrade.is_wanted(deployment, survey):
        refusals += upgrade.refusals(deployment, survey)
    return refusals + departure.refusals(deployment, survey)


def _assess_nodes(deployment: Deployment, survey: Survey, found: Assessment) -> None:
    full_stop = install.needs_full_stop(deployment, survey)
    restarting = []
    for index, node in enumerate(deployment.nodes):
        seen = survey.seen[node.name]
        change = node_operations.needed_change(deployment, node, seen)
        if survey.is_blank(node) and node.name in survey.members:
            line = f"~ {node.label}: it is blank, so it is forgotten and joins anew"
        elif not (seen.has_data or seen.running):
            line = f"+ {node.label}: RabbitMQ {deployment.blueprint.version}"
        elif not seen.running:
            line = f"~ {node.label}: it is down, and is started"
        elif change.restart_reasons or full_stop:
            line = f"~ {node.label} restarts for: {some_of(change.restart_reasons)}"
            restarting.append(node)
        elif not survey.is_serving(node):
            line = f"~ {node.label}: it runs, but does not answer"
        elif change.files:
            line = f"~ {node.label}: {', '.join(change.files)}, with no restart"
        else:
            continue
        found.changes.append(line)
        found.steps.add(node_step(index))
    if full_stop:
        found.steps.add(INSTALL)
        found.changes.append("! this needs a full stop: all nodes go down together, data is kept")
        if departure.members(deployment, survey):
            found.refusals.append("remove nodes in one `up`, and make this change in another")
    elif restarting:
        found.changes += disturbance.of_restarting(deployment, restarting, survey)
        for node in deployment.nodes:
            if node.name in survey.held and restarting != [node]:
                found.refusals.append(gate.refusal_for_held(node))
