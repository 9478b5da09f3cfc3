"""Looking at a cluster from all of its nodes, since no one node's view can be trusted."""

from dataclasses import dataclass

from rabbitry.broker.management import ApiError, Unreachable
from rabbitry.concurrency import in_parallel
from rabbitry.operations.deployment import Deployment
from rabbitry.plan.blueprint import Node
from rabbitry.plan.records import HOLD, Formation
from rabbitry.targets.host import Observation


@dataclass(frozen=True)
class View:
    """What one node says of the cluster. All is empty when it rejects rabbitry's login."""

    members: frozenset[str] = frozenset()
    running: frozenset[str] = frozenset()
    drained: frozenset[str] = frozenset()

    @property
    def is_locked(self) -> bool:
        return not self.members


def view_from(deployment: Deployment, node: Node) -> View | None:
    """None when the node does not answer."""
    try:
        rows = deployment.api(node).get("nodes", seconds=15, disable_stats="true")
    except Unreachable:
        return None
    except ApiError as error:
        return View() if error.status == 401 else None
    return View(
        members=frozenset(row["name"] for row in rows),
        running=frozenset(row["name"] for row in rows if row.get("running")),
        drained=frozenset(row["name"] for row in rows if row.get("being_drained")),
    )


@dataclass(frozen=True)
class Survey:
    seen: dict[str, Observation]
    views: dict[str, View]
    """Of the nodes that answer, which a drained one may not."""

    @classmethod
    def take(cls, deployment: Deployment) -> "Survey":
        seen = deployment.observe()
        running = [node for node in deployment.known_nodes if seen[node.name].running]
        views = in_parallel(lambda node: view_from(deployment, node), running)
        return cls(seen, {n.name: view for n, view in zip(running, views, strict=True) if view})

    @property
    def formations(self) -> list[Formation]:
        return [found for seen in self.seen.values() if (found := Formation.among(seen.files))]

    @property
    def was_formed(self) -> bool:
        return bool(self.formations)

    @property
    def members(self) -> frozenset[str]:
        """By the nodes that answer, or else as last recorded."""
        live = [view.members for view in self.views.values() if not view.is_locked]
        recorded = [frozenset(formation.members) for formation in self.formations]
        return max(live or recorded, key=len, default=frozenset())

    @property
    def drained(self) -> frozenset[str]:
        return frozenset().union(*(view.drained for view in self.views.values()))

    @property
    def held(self) -> frozenset[str]:
        """The nodes that the operator has drained."""
        return frozenset(name for name, seen in self.seen.items() if seen.files.get(HOLD))

    @property
    def is_readable(self) -> bool:
        """Whether a node answers that sees a majority, so that what it says is current."""
        return any(2 * len(view.running) > len(view.members) for view in self.views.values())

    def is_serving(self, node: Node) -> bool:
        seen_running = any(node.name in view.running for view in self.views.values())
        return self.seen[node.name].running and (node.name in self.views or seen_running)

    def is_blank(self, node: Node) -> bool:
        """Whether the node has to join a cluster that exists already."""
        seen = self.seen[node.name]
        return self.was_formed and not (seen.has_data or seen.unreachable or self.is_serving(node))
