"""Redeclaring a queue that holds messages, by way of a holding queue."""

from rabbitry.broker.management import route
from rabbitry.errors import RabbitryError
from rabbitry.operations import backup
from rabbitry.operations.deployment import Deployment
from rabbitry.operations.topology import queues, state
from rabbitry.operations.topology.writing import Writer
from rabbitry.plan.topology import Key, Topology, hazards, names, policies
from rabbitry.plan.topology.changes import Plan, is_generated_policy
from rabbitry.plan.topology.feeders import Feeders, settings_in_force
from rabbitry.plan.topology.messaging import keeping
from rabbitry.plan.topology.objects import queue_body
from rabbitry.progress import log

_FEW = 1000
"""So many messages may be left to move while publishers wait."""
_MOST_ROUNDS = 10
_HIGHEST_PRIORITY = 2**31


def migrate(deployment: Deployment, path: str) -> str:
    """The deployment's spec says what the queue should become. Returns what was done."""
    plan = Plan.between(state.wanted(deployment), state.live(deployment))
    key = state.find_queue([key for key, _ in plan.wanted.of("queue")], path)
    if key in plan.replaced:
        _redeclare(deployment, plan, key)
    elif key in plan.added:
        raise RabbitryError(f"{key} does not exist; `rabbitry up` declares it")
    elif key not in plan.unfinished_moves:
        return f"{key} is as the file says already"
    moved = finish(deployment, key, key._replace(name=names.moving(key.name)))
    kind = plan.wanted.objects[key]["type"]
    return f"{key} is now a {kind} queue as the file says, with its {moved:,} messages"


def _redeclare(deployment: Deployment, plan: Plan, key: Key) -> None:
    feeders = Feeders(plan.live)
    _require_safe(deployment, plan, feeders, key)
    backup.save(deployment, reason="migrate")
    log.info("redeclaring %s: %s", key, ", ".join(plan.replaced[key]))
    holding = _prepare(deployment, plan, key)
    order = queues.move_order(key, holding)
    for _ in range(_MOST_ROUNDS):
        if queues.move(deployment, [order]) < _FEW:
            break
    entry = Writer(deployment, plan.wanted, plan.live).entry(key)
    try:
        swap = queues.Swap(queues=[entry], moves=[order])
        swap.require([key], feeders.queues(key)).perform(deployment)
    except RabbitryError:
        finish(deployment, key, holding)
        raise


def _require_safe(deployment: Deployment, plan: Plan, feeders: Feeders, key: Key) -> None:
    if plan.live.objects[key]["type"] == "stream":
        raise RabbitryError(f"{key} is a stream: its readers' offsets would not survive a move")
    counts = queues.count(deployment, [key, *feeders.queues(key)])
    contents, body = counts[key], plan.wanted.objects[key]
    if contents.messages is None or contents.consumers:
        raise RabbitryError(f"{key} {contents}; it must answer, with its consumers stopped")
    for door in hazards.open_doors(feeders, key, counts):
        raise RabbitryError(f"{door} feeds {key} and cannot be fenced off; stop that first")
    after = settings_in_force(body, policies.Effective(plan.outcome).definition(key, body["type"]))
    for name in ("max-length", "max-length-bytes"):
        if name in after and hazards.exceeds(contents, name, after[name]):
            raise RabbitryError(f"{key} {contents}, more than its new {name} has room for")


def _prepare(deployment: Deployment, plan: Plan, key: Key) -> Key:
    """Declares the holding queue, which no limit touches, and the new queue's policy."""
    kinds = (plan.live.objects[key]["type"], plan.wanted.objects[key]["type"])
    kind, name = "classic" if set(kinds) == {"classic"} else "quorum", names.moving(key.name)
    settings = keeping(kind, deployment.blueprint.version)
    extra = Topology()
    policy = {
        "vhost": key.vhost,
        "name": name,
        "pattern": names.exact_patterns([name])[0],
        "apply-to": "queues",
        "priority": _HIGHEST_PRIORITY,
        "definition": {name: value for name, value in settings.items() if value is not None},
    }
    extra.add("policy", policy)
    if winner := policies.Matcher(plan.wanted.of("policy")).policy(key, kinds[1]):
        own = Key("policy", key.vhost, winner["name"])
        if is_generated_policy(own) and own in plan.added:
            # For this queue alone: the others that share the policy wait for a reviewed `up`.
            only = {"name": f"{name}.next", "pattern": names.exact_patterns([key.name])[0]}
            extra.add("policy", winner | only)
    holding = extra.add(
        "queue", queue_body(key.vhost, name, kind, arguments={names.MOVING_FOR: key.name})
    )
    writer = Writer(deployment, extra, plan.live)
    writer.record({*plan.declared, key, *(each for each, _ in extra.of("policy"))})
    for each in extra.objects:
        if each not in plan.live.objects:
            writer.put(each)
    return holding


def finish(deployment: Deployment, key: Key, holding: Key) -> int:
    """Moves the messages back, and returns how many."""
    moved = queues.move(deployment, [queues.move_order(holding, key)])
    if (left := queues.count(deployment, [holding])[holding]).is_used:
        raise RabbitryError(f"{holding} still {left}; run the command again")
    for section in ("queues", "policies"):
        deployment.api().delete(route(section, holding.vhost, holding.name))
    return moved
