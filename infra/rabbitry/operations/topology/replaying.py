"""Returning parked messages to the queue that gave up on them."""

from rabbitry.operations.deployment import Deployment
from rabbitry.operations.topology import queues, state
from rabbitry.plan.topology import Key, names

_DEATH_HEADERS = [
    "x-death",
    *(
        f"x-{when}-death-{what}"
        for when in ("first", "last")
        for what in ("queue", "reason", "exchange")
    ),
]


def replay(deployment: Deployment, path: str) -> int:
    """How many messages went back. Each starts its retries anew."""
    existing = {key for key, _ in state.live(deployment).of("queue")}
    meanings = {key: [key] for key in existing}
    for key in existing:
        if (parked := key._replace(name=names.parked(key.name))) in existing:
            meanings[parked] = [key]
    for vhost_name, vhost in deployment.spec.vhosts.items():
        for name, queue in vhost.queues.items():
            parts = [Key("queue", vhost_name, n) for n in names.partitions(name, queue.partitions)]
            if existing.issuperset(parts):
                meanings[Key("queue", vhost_name, name)] = parts
    orders = []
    for key in meanings[state.find_queue(list(meanings), path)]:
        if (own := key._replace(name=names.parked(key.name))) in existing:
            orders.append(queues.move_order(own, key, _DEATH_HEADERS))
        if (shared := key._replace(name=names.PARKED)) in existing - {key}:
            orders.append(queues.move_order(shared, key, _DEATH_HEADERS, died_in=key.name))
    return queues.move(deployment, orders)
