"""Bringing one node in line with the blueprint. It is started here, and awaited elsewhere."""

from contextlib import suppress

from rabbitry.broker import tools
from rabbitry.errors import RabbitryError
from rabbitry.operations import gate, rejoin
from rabbitry.operations.deployment import Deployment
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
    serving = survey.is_serving(node)
    if survey.is_blank(node):
        rejoin.make_way(deployment, node, survey)
    elif serving and not change.restart_reasons:
        _change_live(host, change)
        return
    elif seen.running and not (change.restart_reasons or change.plugins or change.live_settings):
        host.write_files(change.files)
        # It is booting, which must not be disturbed, or else it was left frozen or half stopped.
        host.freeze(False)
        with suppress(RabbitryError):
            tools.evaluate(host, "resume_app", seconds=20)
        return
    elif seen.running:
        take_down(deployment, node, survey)
    # Files that need a restart are written only while stopped, so they tell what is running.
    host.write_files(wanted_files(deployment, node))
    log.info("starting %s", node.label)
    host.start()


def take_down(deployment: Deployment, node: Node, survey: Survey) -> None:
    if survey.is_serving(node):
        gate.drain(deployment, node, survey)
    log.info("stopping %s", node.label)
    deployment.host(node).stop()


def _change_live(host: Host, change: NodeChange) -> None:
    if change.live_settings:
        tools.evaluate(host, "set_live", change.live_settings)
    if change.plugins is not None:
        log.info("setting the plugins of %s", host.node.label)
        tools.call(host, "rabbitmq-plugins", "set", "--online", *change.plugins)
    host.write_files(change.files)
    if change.files.get(tls_files.KEY_PAIR):
        tools.evaluate(host, "reload_certificates")
