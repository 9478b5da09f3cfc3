"""Bringing one node in line with the blueprint. It is started here, and awaited elsewhere."""

from contextlib import suppress

from rabbitry.broker import tools
from rabbitry.errors import RabbitryError
from rabbitry.operations import gate, rejoin
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.readiness import has_booted
from rabbitry.operations.survey import Survey
from rabbitry.plan import node_changes, node_files, tls_files
from rabbitry.plan.blueprint import Node
from rabbitry.plan.node_changes import NodeChange
from rabbitry.progress import log
from rabbitry.targets.host import Host, Observation


def wanted_files(deployment: Deployment, node: Node) -> dict[str, str]:
    host = deployment.host(node)
    return node_files.all_files(deployment.blueprint, node, host.home, host.launch())


def needed_change(deployment: Deployment, node: Node, seen: Observation) -> NodeChange:
    return node_changes.compare(seen.files, wanted_files(deployment, node))


def converge(deployment: Deployment, node: Node) -> None:
    """Judges from the live cluster alone, so a retry or a lone `--target` passes the gate too."""
    host, survey = deployment.host(node), Survey.take(deployment)
    seen = survey.seen[node.name]
    change = needed_change(deployment, node, seen)
    if survey.is_blank(node):
        rejoin.make_way(deployment, node, survey)
    elif seen.running:
        if not survey.is_serving(node):
            _wake(host)
        # A silent management API is no proof that the node can go without its gate.
        is_at_work = survey.is_serving(node) or has_booted(host)
        if is_at_work and not change.restart_reasons:
            _change_live(host, change)
            return
        if is_at_work:
            take_down(deployment, node, survey)
        elif change.restart_reasons or change.plugins or change.live_settings:
            _stop(deployment, node)
        else:
            host.write_files(change.files)  # it is booting, which must not be disturbed
            return
    # Files that need a restart are written only while stopped, so they tell what is running.
    host.write_files(wanted_files(deployment, node))
    log.info("starting %s", node.label)
    host.start()


def take_down(deployment: Deployment, node: Node, survey: Survey) -> None:
    gate.drain(deployment, node, survey)
    _stop(deployment, node)


def _stop(deployment: Deployment, node: Node) -> None:
    log.info("stopping %s", node.label)
    deployment.stop(node)


def _wake(host: Host) -> None:
    """Undo what a killed drill or roll, or a `stop_app`, may have left."""
    host.freeze(False)
    with suppress(RabbitryError):  # a VM that has only just started cannot be asked
        tools.evaluate(host, "resume_app", seconds=20)


def _change_live(host: Host, change: NodeChange) -> None:
    if change.live_settings:
        tools.evaluate(host, "set_live", change.live_settings)
    if change.plugins is not None:
        log.info("setting the plugins of %s", host.node.label)
        tools.call(host, "rabbitmq-plugins", "set", "--online", *change.plugins)
    host.write_files(change.files)
    if change.files.get(tls_files.KEY_PAIR):
        tools.evaluate(host, "reload_certificates")
