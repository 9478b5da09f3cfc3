"""Waiting until nodes are up and agree on who the members are."""

import re
import time
from collections.abc import Sequence

from rabbitry.broker import tools
from rabbitry.broker.management import ApiError, Unreachable
from rabbitry.concurrency import in_parallel, wait_until_clear
from rabbitry.errors import RabbitryError
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.survey import view_from
from rabbitry.plan.blueprint import Node
from rabbitry.progress import log
from rabbitry.spec.names import OPERATOR_USERNAME
from rabbitry.targets.host import Host

_SECONDS_BETWEEN_LIFE_CHECKS = 1
_TIME_AND_PID = re.compile(r"^\S+ \S+ (\[\w+\]) <[0-9.]+>", re.MULTILINE)
_CAUSE = re.compile(r"BOOT FAILED|\[error\]|\[critical\]|^Error|could not start", re.MULTILINE)


def await_nodes(deployment: Deployment, nodes: Sequence[Node]) -> None:
    """Fails at once, with the cause from its log, when one of the nodes dies."""
    last_life_check = time.monotonic()

    def obstacle() -> str | None:
        nonlocal last_life_check
        reason = next(filter(None, (_obstacle(deployment, node, nodes) for node in nodes)), None)
        if reason and time.monotonic() - last_life_check > _SECONDS_BETWEEN_LIFE_CHECKS:
            in_parallel(lambda node: _require_alive(deployment, node), nodes)
            last_life_check = time.monotonic()
        return reason

    wait_until_clear(obstacle, deployment.patience)


def _obstacle(deployment: Deployment, node: Node, peers: Sequence[Node]) -> str | None:
    view = view_from(deployment, node)
    if view is None:
        # A drained 4.x node closes its management port too, so the others speak for it.
        others = (view_from(deployment, peer) for peer in peers if peer != node)
        is_drained = any(node.name in each.drained & each.running for each in others if each)
        # They also say so of one that was drained for a restart, until late in its boot.
        if is_drained and has_booted(deployment.host(node)):
            return None
        return f"{node.label} does not answer yet"
    if view.is_locked:
        return _restore_login(deployment, node)
    if strangers := [peer.label for peer in peers if peer.name not in view.members]:
        return f"{node.label} is not in one cluster with {', '.join(strangers)}"
    if absent := [peer.label for peer in peers if peer.name not in view.running]:
        return f"{node.label} does not see {', '.join(absent)} running"
    port = deployment.as_started(node).ports["amqp"]
    try:
        deployment.api(node).get(f"health/checks/port-listener/{port}", 15)
    except (ApiError, Unreachable):
        if not (node.name in view.drained and has_booted(deployment.host(node))):
            return f"{node.label} does not take AMQP connections yet"
    return None


def has_booted(host: Host) -> bool:
    try:
        return bool(tools.evaluate(host, "has_booted", seconds=60))
    except RabbitryError:
        return False


def _restore_login(deployment: Deployment, node: Node) -> str:
    log.info("restoring rabbitry's own login through %s", node.label)
    password = deployment.blueprint.secrets.operator_password
    login = {"username": OPERATOR_USERNAME, "password": password}
    try:
        tools.evaluate(deployment.host(node), "restore_operator", login)
    except RabbitryError:
        # The error could quote the script's input.
        return f"{node.label} rejects rabbitry's login, and it could not be restored"
    return f"{node.label} rejects rabbitry's login"


def _require_alive(deployment: Deployment, node: Node) -> None:
    host = deployment.host(node)
    seen = host.observe()
    if not (seen.running or seen.unreachable):
        cause = deployment.blueprint.secrets.masked(_cause(host.log_tail(300)))
        raise RabbitryError(f"{node.label} is not running. From its log:\n{cause}")


def _cause(log_tail: str) -> str:
    log_tail = _TIME_AND_PID.sub(r"\1", log_tail)
    start = log_tail.rfind("BOOT FAILED")
    if start < 0 and (first := _CAUSE.search(log_tail)):
        start = log_tail.rfind("\n", 0, first.start()) + 1
    lines = [
        line
        for line in log_tail[max(start, 0) :].splitlines()
        if line.strip(" =") not in ("", "[error]")
    ]
    return "\n".join(f"  {line[:300]}" for line in (lines[:12] if start >= 0 else lines[-12:]))
