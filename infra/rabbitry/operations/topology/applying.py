"""Carrying out a plan. Everything is added before anything is taken away."""

from collections.abc import Iterable

from rabbitry.operations.deployment import Deployment
from rabbitry.operations.topology import migration, policy_writing, queues, state
from rabbitry.operations.topology.writing import Writer
from rabbitry.plan.topology import Key
from rabbitry.plan.topology.changes import Plan
from rabbitry.plan.topology.hazards import Hazards
from rabbitry.plan.topology.objects import ends_of, vhost_key

_QUEUES_PER_FENCE = 500


def _of(keys: Iterable[Key], *kinds: str) -> list[Key]:
    return [key for key in keys if key.kind in kinds]


def carry_out(deployment: Deployment, plan: Plan, hazards: Hazards) -> None:
    writer = Writer(deployment, plan.wanted, plan.live)
    wanted = plan.wanted.objects.keys()
    if not wanted <= plan.declared:
        writer.record(plan.declared | wanted)
    removed = [key for key in plan.removed if vhost_key(key.vhost) in wanted or not key.vhost]
    # A shovel on its way out must not go on moving messages, nor an old limit block new queues.
    limits = [key for key in plan.changed if key.detail == ("vhost-limits",)]
    writer.delete_all(_of(removed, "parameter") + (limits if _of(plan.added, "queue") else []))
    _add(writer, plan)
    # This counts again and may refuse, so the ways out of its queues stay until it is done.
    _swap(deployment, writer, plan, hazards, _of(removed, "queue"))
    gone = {*plan.removed}
    writer.delete_all([key for key in _of(removed, "binding") if gone.isdisjoint(ends_of(key))])
    policy_writing.delete(writer, _of(removed, "policy", "operator_policy"))
    writer.delete_all(_of(removed, "permission", "topic_permission", "global_parameter"))
    writer.delete_all(_of(removed, "exchange", "user"))
    if plan.is_destructive:
        # The bindings of what was redeclared, and auto-delete exchanges that lost their last one.
        _add(writer, Plan.between(plan.wanted, state.live(deployment)))
    for key, holding in plan.unfinished_moves.items():
        if vhost_key(key.vhost) not in gone:
            migration.finish(deployment, key, holding)
    if not plan.declared <= wanted:
        writer.record(wanted)


def _add(writer: Writer, plan: Plan) -> None:
    keys = [*plan.added, *plan.changed]
    writer.put_all(_of(keys, "user", "vhost", "global_parameter"))
    writer.put_all(_of(keys, "permission"))
    writer.put_all(_of(keys, "exchange"))
    writer.put_all(_of(keys, "topic_permission"))
    policy_writing.put(writer, _of(keys, "policy"))
    policy_writing.put(writer, _of(keys, "operator_policy"))
    bindings = [
        key for key in _of(keys, "binding") if plan.replaced.keys().isdisjoint(ends_of(key))
    ]
    writer.put_queues_and_bindings(_of(keys, "queue"), bindings)
    # An upstream set needs its upstreams.
    for key in sorted(_of(keys, "parameter"), key=lambda key: key.detail):
        writer.put(key)


def _swap(
    deployment: Deployment, writer: Writer, plan: Plan, hazards: Hazards, removed: list[Key]
) -> None:
    emptied = set(hazards.emptied)
    keys = [*plan.replaced, *removed]
    for start in range(0, len(keys), _QUEUES_PER_FENCE):
        batch = keys[start : start + _QUEUES_PER_FENCE]
        swap = queues.Swap(exchanges=[writer.entry(key) for key in _of(batch, "exchange")])
        for key in _of(batch, "queue"):
            swap.queues.append(writer.entry(key) if key in plan.replaced else queues.address(key))
        swap.require(emptied.intersection(batch), hazards.quiet).perform(deployment)
    if hazards.vhosts:
        spared = [queues.address(key) for key, _ in plan.live.of("queue") if hazards.allows(key)]
        queues.Swap(vhosts=hazards.vhosts, spared=spared).perform(deployment)
    writer.delete_all(
        [key for key in _of(plan.removed, "vhost") if key.name not in hazards.vhosts]
    )
