"""What an operator does to nodes between edits: restart, drain, revive and replace them."""

from collections.abc import Sequence

from rabbitry.errors import RabbitryError
from rabbitry.operations import backup, gate, membership, sole_copies
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.node import take_down
from rabbitry.operations.survey import Survey
from rabbitry.plan.blueprint import Node
from rabbitry.plan.records import HOLD
from rabbitry.progress import log


def _require_settled(deployment: Deployment, survey: Survey, but: Node | None = None) -> None:
    for node in deployment.nodes:
        if node != but and not survey.is_serving(node):
            raise RabbitryError(f"{node.label} is not up; `rabbitry up` mends that first")


def roll(deployment: Deployment, nodes: Sequence[Node] = (), *, reboot: bool = False) -> None:
    """Restart these nodes, or all, one at a time and with the files that they have."""
    _require_settled(deployment, Survey.take(deployment))
    for node in nodes or deployment.nodes:
        host = deployment.host(node)
        take_down(deployment, node, Survey.take(deployment))
        try:
            if reboot:
                log.info("rebooting %s", node.label)
                host.reboot()
        finally:
            log.info("starting %s", node.label)
            host.start()
    membership.settle(deployment)


def drain(deployment: Deployment, node: Node) -> None:
    if len(deployment.nodes) == 1:
        raise RabbitryError("the only node cannot be drained: no other could take its clients")
    survey = Survey.take(deployment)
    _require_settled(deployment, survey)
    gate.drain(deployment, node, survey)
    deployment.host(node).write_files({HOLD: "yes"})


def revive(deployment: Deployment, node: Node) -> None:
    deployment.host(node).write_files({HOLD: ""})
    _require_settled(deployment, Survey.take(deployment))
    membership.settle(deployment)


def blank(deployment: Deployment, node: Node) -> None:
    """Wipe one node. The next `up` has it forgotten, rejoined and given its replicas."""
    survey = Survey.take(deployment)
    if len(deployment.nodes) < gate.SMALLEST_CLUSTER_WITHOUT_DOWNTIME:
        raise RabbitryError("with fewer than three nodes, the others cannot stand in for this one")
    _require_settled(deployment, survey, but=node)
    if reason := survey.seen[node.name].unreachable:
        raise RabbitryError(f"{node.label}: {reason}")
    others = [view for name, view in survey.views.items() if name != node.name]
    sole_copies.require_none_at_risk(deployment, node, survey)
    backup.save(deployment, reason="replace")
    if any(node.name in view.running for view in others):
        gate.drain(deployment, node, survey)
        sole_copies.move_off(deployment, node)
    log.info("wiping %s", node.label)
    host = deployment.host(node)
    host.kill()
    host.clear_data()
    host.write_files({HOLD: ""})
