"""Bringing vhosts, users, policies, exchanges and queues in line with the blueprint."""

from dataclasses import dataclass, field

from rabbitry.errors import RabbitryError
from rabbitry.operations import backup
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.topology import applying, queues, state
from rabbitry.plan.topology import Topology
from rabbitry.plan.topology.changes import Plan
from rabbitry.plan.topology.hazards import Hazards


@dataclass(frozen=True)
class Review:
    changes: list[str] = field(default_factory=list)
    """One line for each object that `apply` would add, change or remove."""
    refusals: list[str] = field(default_factory=list)
    is_destructive: bool = False


def _examine(deployment: Deployment, live: Topology) -> tuple[Plan, Hazards, list[str]]:
    plan = Plan.between(state.wanted(deployment), live)
    hazards = Hazards(plan, deployment.spec.allow_data_loss)
    counts = queues.count(deployment, hazards.queues_to_count(), hazards.vhosts)
    return plan, hazards, hazards.refusals(counts)


def review(deployment: Deployment, *, exists: bool) -> Review:
    """What `apply` would do. Changes nothing. A cluster that does not exist yet is not asked."""
    plan, _, refusals = _examine(deployment, state.live(deployment) if exists else Topology())
    return Review(plan.lines(), refusals, plan.is_destructive)


def apply(deployment: Deployment) -> None:
    """Needs a whole cluster. It reviews afresh, and refuses before it changes anything."""
    plan, hazards, refusals = _examine(deployment, state.live(deployment))
    if refusals:
        raise RabbitryError("\n".join(refusals))
    if plan.is_destructive:
        backup.save(deployment, reason="topology")
    applying.carry_out(deployment, plan, hazards)
