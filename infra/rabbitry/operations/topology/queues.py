"""What only code inside a node can do to queues: count exactly, move messages, swap safely."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from rabbitry.broker import tools
from rabbitry.errors import RabbitryError
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.topology import state
from rabbitry.plan.blueprint import Node
from rabbitry.plan.topology import Key, exports, names
from rabbitry.plan.topology.feeders import Feeders
from rabbitry.plan.topology.hazards import Contents
from rabbitry.plan.topology.objects import Body

_LONGEST_RUN = 24 * 3600


def run(deployment: Deployment, script: str, data: object) -> Any:
    host = deployment.host(deployment.answering_node())
    return tools.evaluate(host, script, data, seconds=_LONGEST_RUN)


def address(key: Key) -> Body:
    return {"vhost": key.vhost, "name": key.name}


def _contents(rows: list[Body]) -> dict[Key, Contents]:
    return {
        Key("queue", row["vhost"], row["name"]): Contents(
            row.get("messages"), row.get("consumers", 0), row.get("bytes")
        )
        for row in rows
    }


def count(
    deployment: Deployment, queues: Collection[Key], vhosts: Collection[str] = ()
) -> dict[Key, Contents]:
    """Of these queues and all in these vhosts. A queue that does not exist is left out."""
    if not (queues or vhosts):
        return {}
    request = {"queues": [address(key) for key in queues], "vhosts": list(vhosts)}
    return _contents(run(deployment, "count_queues", request))


def raise_failures(failures: list[Body]) -> None:
    for failure in failures:
        subject = failure["object"]
        if isinstance(subject, dict):
            name = subject.get("name") or subject.get("destination") or subject.get("from")
            subject = f"{subject['vhost']}/{name}"
        raise RabbitryError(f"the broker failed on {subject}: {failure['reason']}")


def move_order(source: Key, target: Key, forget_headers: Sequence[str] = (), **more: Any) -> Body:
    return more | {
        "vhost": source.vhost,
        "from": source.name,
        "to": target.name,
        "via": names.moving(target.name),
        "forget_headers": ["x-delivery-count", *forget_headers],
    }


def move(deployment: Deployment, orders: list[Body]) -> int:
    """How many messages were moved. A message leaves its queue only once its copy is safe."""
    outcomes = run(deployment, "move_messages", orders)
    moved: int = sum(outcome.get("moved", 0) for outcome in outcomes)
    for order, outcome in zip(orders, outcomes, strict=True):
        if reason := outcome.get("failure") or (outcome["is_full"] and "it is full"):
            raise RabbitryError(
                f"moved {moved:,} messages, then {order['vhost']}/{order['to']} took no more: "
                f"{reason}. The rest are still in {order['from']}"
            )
    return moved


@dataclass
class Swap:
    """Work to do while publishers wait. Queues and exchanges keep their bindings."""

    queues: list[Body] = field(default_factory=list)
    """An address deletes a queue; a whole entry, perhaps with a `node`, redeclares it."""
    exchanges: list[Body] = field(default_factory=list)
    vhosts: list[str] = field(default_factory=list)
    """To delete. Their queues must be unused, but for the `spared`."""
    moves: list[Body] = field(default_factory=list)
    """Made before the queues are counted."""
    empty: list[Body] = field(default_factory=list)
    quiet: list[Body] = field(default_factory=list)
    spared: list[Body] = field(default_factory=list)

    def require(self, empty: Iterable[Key], quiet: Mapping[Key, bool]) -> "Swap":
        self.empty = [address(key) for key in empty]
        self.quiet = [address(key) | {"is_timed": is_timed} for key, is_timed in quiet.items()]
        return self

    def perform(self, deployment: Deployment) -> None:
        answer = run(deployment, "swap_behind_fence", asdict(self))
        raise_failures(answer["failures"])
        if obstacles := _contents(answer["obstacles"]):
            found = "; ".join(f"{key} {contents}" for key, contents in obstacles.items())
            raise RabbitryError(f"counted again with publishers held, and left alone: {found}")


def relocate(deployment: Deployment, homes: Mapping[Key, Node]) -> None:
    """Redeclare unused classic queues on other nodes. Raises if a message could be lost."""
    live = state.live(deployment)
    feeders = Feeders(live)
    swap = Swap()
    quiet: dict[Key, bool] = {}
    for key, node in homes.items():
        for link in feeders.links(key):
            raise RabbitryError(f"{key} cannot move while {link} feeds it")
        swap.queues.append(exports.entry_of("queue", live.objects[key]) | {"node": node.name})
        quiet |= feeders.queues(key)
    swap.require(homes, quiet).perform(deployment)
