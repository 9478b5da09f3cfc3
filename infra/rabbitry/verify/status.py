"""A cluster at a glance. It asks briefly and tells what it learned, whatever is down."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from rabbitry.broker.management import ApiError, Management, Unreachable, route
from rabbitry.concurrency import in_parallel
from rabbitry.errors import RabbitryError
from rabbitry.operations import expiry
from rabbitry.operations.deployment import Deployment
from rabbitry.plan.blueprint import Node
from rabbitry.plan.records import HOLD
from rabbitry.plan.topology import names
from rabbitry.progress import some_of
from rabbitry.targets.host import Observation
from rabbitry.verify import scratch

Row = dict[str, Any]

_QUEUE_COLUMNS = (
    "vhost,name,type,state,node,leader,members,online,messages_ready,messages_unacknowledged"
)
_SECONDS_FOR_ALL_QUEUES = 30


@dataclass
class NodeStatus:
    label: str
    name: str
    state: str
    """running, drained, down, silent (alive without an answer), locked or unreachable."""
    version: str | None = None
    alarms: list[str] = field(default_factory=list)
    leaders: int | None = None
    """The queues that it leads or holds alone."""
    sees: list[str] | None = None
    """The nodes that it knows to be running."""


@dataclass(frozen=True)
class QueueStatus:
    vhost: str
    name: str
    type: str
    ready: int
    unacked: int
    consumers: int | None = None

    @property
    def depth(self) -> int:
        return self.ready + self.unacked


@dataclass
class Status:
    """Figures are None where the cluster did not tell them."""

    name: str
    nodes: list[NodeStatus]
    problems: list[str] = field(default_factory=list)
    balancers: dict[str, bool] = field(default_factory=dict)
    """Whether a node answers through each."""
    queues: int | None = None
    messages: int | None = None
    parked: int | None = None
    unroutable: int | None = None
    deepest: list[QueueStatus] = field(default_factory=list)


def take(deployment: Deployment, top: int = 5, seconds: float = 5) -> Status:
    seen = deployment.observe()
    nodes = in_parallel(
        lambda node: _node(deployment, node, seen[node.name], seconds), deployment.nodes
    )
    _recognise_drained(deployment, nodes, seen, seconds)
    status = Status(deployment.spec.name, nodes, _node_problems(nodes, seen))
    fronts = deployment.blueprint.placement.balancers
    passing = in_parallel(lambda front: _passes_on(deployment, front, seconds), fronts)
    for front, passes in zip(fronts, passing, strict=True):
        status.balancers[front.label] = passes
        if not passes:
            status.problems.append(f"no node answers through {front.label}")
    answering = [pair for pair in zip(deployment.nodes, nodes, strict=True) if pair[1].version]
    if answering:
        best = max(answering, key=lambda pair: len(pair[1].sees or ()))[0]
        # A node that is alive and silent holds up every question about all queues.
        is_stalled = any(node.state == "silent" for node in nodes)
        try:
            wait = seconds / 5 if is_stalled else _SECONDS_FOR_ALL_QUEUES
            _add_queues(status, deployment.api(best), top, wait)
        except RabbitryError as error:
            status.problems.append(f"the queues could not be listed: {error}")
    return status


def _node(deployment: Deployment, node: Node, seen: Observation, seconds: float) -> NodeStatus:
    status = NodeStatus(node.label, node.name, "unreachable" if seen.unreachable else "down")
    if not seen.running:
        return status
    status.state = "silent"
    with ThreadPoolExecutor() as pool, suppress(RabbitryError):
        api = deployment.api(node)
        login = pool.submit(api.get, "whoami", seconds)
        raised = pool.submit(alarms, api, seconds, "local-alarms")
        peers = pool.submit(api.get, "nodes", seconds, disable_stats="true")
        overview = pool.submit(api.get, "overview", seconds, disable_stats="true")
        if isinstance(error := login.exception(), ApiError) and error.status == 401:
            status.state = "locked"
        login.result()
        status.state = "drained" if seen.files.get(HOLD) else "running"
        with suppress(Unreachable):
            status.alarms = [resource for _, resource in raised.result()]
        rows = {row["name"]: row for row in peers.result()}
        status.sees = sorted(name for name, row in rows.items() if row.get("running"))
        if rows[node.name].get("being_drained"):
            status.state = "drained"
        status.version = overview.result()["rabbitmq_version"]
    return status


def _recognise_drained(
    deployment: Deployment, nodes: list[NodeStatus], seen: dict[str, Observation], seconds: float
) -> None:
    """A drain can close the management port too, so then the others must speak for the node."""
    witness = next((node for node in nodes if node.sees), None)
    for node in nodes:
        if node.state != "silent" or not seen[node.name].files.get(HOLD):
            continue
        if witness is None:
            node.state = "drained" if len(nodes) == 1 else "silent"
        elif node.name in (witness.sees or ()):
            node.state = "drained"
            with suppress(RabbitryError):
                raised = alarms(
                    deployment.api(deployment.blueprint.find_node(witness.name)), seconds
                )
                node.alarms = [resource for name, resource in raised if name == node.name]


def _passes_on(deployment: Deployment, front: Node, seconds: float) -> bool:
    with suppress(RabbitryError):
        Management(deployment.balanced_endpoint(front, "management")).get("whoami", seconds)
        return True
    return False


def alarms(api: Management, seconds: float, check: str = "alarms") -> list[tuple[str, str]]:
    """Each node that holds publishers, with the resource, such as memory, that it lacks."""
    try:
        api.get(f"health/checks/{check}", seconds)
    except ApiError as error:
        if error.status != 503 or not isinstance(error.body, dict):
            raise
        return sorted(
            (each["node"], each.get("resource", "file")) for each in error.body["alarms"]
        )
    return []


def _node_problems(nodes: list[NodeStatus], seen: dict[str, Observation]) -> list[str]:
    problems = []
    is_stalled = any(node.state == "silent" for node in nodes)
    up = [node for node in nodes if node.state in ("running", "drained")]
    for node in nodes:
        troubles = {
            "down": "is down; `rabbitry up` starts it",
            "silent": "runs but does not answer",
            "locked": "rejects rabbitry's login; `rabbitry up` restores it",
            "unreachable": f"is out of reach: {seen[node.name].unreachable}",
        }
        if node.state == "silent" and expiry.has_expired(seen[node.name]):
            problems.append(f"{node.label} has an expired certificate; `rabbitry up` renews it")
        elif node.state in troubles:
            problems.append(f"{node.label} {troubles[node.state]}")
        elif node.sees is None and node.state != "drained" and not is_stalled:
            problems.append(f"{node.label} does not tell which nodes it sees")
        elif unseen := [peer.label for peer in up if node.sees and peer.name not in node.sees]:
            problems.append(f"{node.label} does not see {', '.join(unseen)}")
        if node.state == "drained" and not seen[node.name].files.get(HOLD):
            problems.append(f"{node.label} is drained, and not by `rabbitry drain`")
        problems += [f"{node.label} has a {resource} alarm" for resource in node.alarms]
    return problems


def _add_queues(status: Status, api: Management, top: int, seconds: float) -> None:
    # These totals come from the queues themselves, in every stats mode.
    listed = api.get(
        "queues", seconds, disable_stats="true", enable_queue_totals="true", columns=_QUEUE_COLUMNS
    )
    if status.problems:
        # That listing leaves out a quorum queue whose leader is gone.
        counted = {(row["vhost"], row["name"]) for row in listed}
        every = api.get("queues", seconds, disable_stats="true", columns="vhost,name,type")
        listed += [r | {"state": "down"} for r in every if (r["vhost"], r["name"]) not in counted]
    rows = [row for row in listed if not scratch.is_scratch(row["vhost"])]
    leaders = Counter(row.get("leader") or row.get("node") for row in rows if _serves(row))
    for node in status.nodes:
        node.leaders = leaders[node.name]
    queues = sorted(map(_queue, rows), key=lambda queue: (-queue.depth, queue.vhost, queue.name))
    status.queues, status.messages = len(queues), sum(queue.depth for queue in queues)
    status.parked = sum(queue.depth for queue in queues if queue.name.endswith(names.parked("")))
    status.unroutable = sum(queue.depth for queue in queues if queue.name == names.UNROUTABLE)
    deepest = [queue for queue in queues[:top] if queue.depth]
    status.deepest = in_parallel(lambda queue: _with_consumers(api, queue, seconds), deepest)
    if away := sorted(f"{row['vhost']}/{row['name']}" for row in rows if not _serves(row)):
        status.problems.append(f"unavailable queues, whose messages go uncounted: {some_of(away)}")


def _serves(row: Row) -> bool:
    members, online = row.get("members"), row.get("online")
    if isinstance(members, list) and isinstance(online, list) and 2 * len(online) <= len(members):
        return False
    return row.get("state") not in ("down", "crashed", "stopped", "minority")


def _queue(row: Row) -> QueueStatus:
    counts = (row.get("messages_ready"), row.get("messages_unacknowledged"))
    ready, unacked = (count if isinstance(count, int) else 0 for count in counts)
    return QueueStatus(row["vhost"], row["name"], row.get("type", ""), ready, unacked)


def _with_consumers(api: Management, queue: QueueStatus, seconds: float) -> QueueStatus:
    with suppress(RabbitryError):  # it may be gone by now
        row = api.get(route("queues", queue.vhost, queue.name), seconds, columns="consumers")
        return replace(queue, consumers=(row or {}).get("consumers"))
    return queue
